"""Ports on loopback."""

import socket
import sys

from nowcast.errors import NowcastError

LOOPBACK = "127.0.0.1"
_reserved: list[socket.socket] = []


def free_port() -> int:
    """A port for a server that starts later. On Linux, nobody else is given it while this process lives."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, 0))
    port: int = holder.getsockname()[1]
    if sys.platform == "linux":  # where a server may still bind it, as the holder does not listen
        _reserved.append(holder)
    else:
        holder.close()
    return port


def require_free(port: int, service: str, remedy: str = "choose another") -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        raise NowcastError(f"Port {port}, for {service}, is taken; free it or {remedy}.") from None
