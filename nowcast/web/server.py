"""Listening for HTTP."""

import ipaddress
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from nowcast.errors import NowcastError

_SHORTEST_TOKEN = 16


def token() -> str | None:
    secret = os.environ.get("NOWCAST_TOKEN") or None
    if secret and not (len(secret) >= _SHORTEST_TOKEN and secret.isascii()):
        raise NowcastError(
            f"$NOWCAST_TOKEN must be {_SHORTEST_TOKEN} or more ASCII characters; try `openssl rand -hex 16`."
        )
    return secret


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Server:
    """Takes its port at once, so that a taken one is reported before any other work."""

    def __init__(self, host: str, port: int, token: str | None) -> None:
        if not (token or is_loopback(host)):
            raise NowcastError(f"Serving on {host} needs a token; set $NOWCAST_TOKEN, or leave out --host.")
        family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            raise NowcastError(
                f"Cannot serve on {host}:{port} ({error.strerror}); choose another --port or --host."
            ) from None
        self.url = f"http://{name}:{self._socket.getsockname()[1]}/"

    def run(self, app: FastAPI) -> None:
        _uvicorn(app).run([self._socket])

    @contextmanager
    def running(self, app: FastAPI) -> Iterator[None]:
        """Serve from a thread for the length of the block."""
        # This drops Polars' hook on Ctrl-C, which raises in every thread that is inside a query.
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
        server = _uvicorn(app)
        thread = threading.Thread(target=server.run, args=([self._socket],), name="web", daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()


def _uvicorn(app: FastAPI) -> uvicorn.Server:
    app.state.server = server = uvicorn.Server(  # update streams end when it does
        uvicorn.Config(
            app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=5
        )
    )
    return server
