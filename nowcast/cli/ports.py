"""Ports on loopback."""

import socket

from nowcast.errors import NowcastError

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def require_free(port: int, service: str, remedy: str = "choose another") -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        raise NowcastError(f"Port {port}, for {service}, is taken; free it or {remedy}.") from None
