"""Ways to ask a server on loopback whether it is ready."""

import socket
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection, HTTPException

from nowcast.cli.ports import LOOPBACK


def listens(port: int) -> Callable[[], bool]:
    def probe() -> bool:
        with socket.socket() as client:
            return client.connect_ex((LOOPBACK, port)) == 0

    return probe


def answers(port: int, path: str, check: Callable[[bytes], bool] = lambda _: True) -> Callable[[], bool]:
    def probe() -> bool:
        try:
            with closing(HTTPConnection(LOOPBACK, port, timeout=5)) as client:
                client.request("GET", path)
                response = client.getresponse()
                return response.status == 200 and check(response.read())
        except (OSError, HTTPException):
            return False

    return probe
