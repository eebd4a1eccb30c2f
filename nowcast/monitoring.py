"""What every service shows its operator: /metrics, /healthz and /readyz."""

import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from nowcast.errors import NowcastError
from nowcast.logs import hide_secrets, log

DEFAULT_PORTS = {"aggregator": 9461, "assembler": 9462, "worker": 9464, "web": 9465}
STUCK_SECONDS = 300


class Monitor:
    """A service's metrics and health. It opens no port until `serve`.

    Healthy: the loop has turned in the last five minutes. Ready: healthy, started, and with no `problem`.
    """

    def __init__(self, service: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._service, self._clock = service, clock
        self._last_beat = clock()
        self._problems = {"loop": "starting"}
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ready = Gauge("nowcast_service_ready", "1 while /readyz answers 200.", registry=self.registry)
        ready.set_function(lambda: not self._unready())

    def beat(self) -> None:
        """Call on every turn of the service's loop."""
        self._last_beat = self._clock()
        self._problems.pop("loop", None)

    def problem(self, part: str, reason: str | None) -> None:
        """Say why `part` keeps the service from doing its job, or with None, that it no longer does."""
        if reason is None:
            self._problems.pop(part, None)
        else:
            self._problems[part] = hide_secrets(reason)

    def answer(self, path: str) -> tuple[HTTPStatus, str, bytes]:
        """The status, content type and body for a GET."""
        if path == "/metrics":
            return HTTPStatus.OK, CONTENT_TYPE_PLAIN_0_0_4, generate_latest(self.registry)
        if path in ("/healthz", "/readyz"):
            faults = self._unhealthy() if path == "/healthz" else self._unready()
            status, lines = (HTTPStatus.SERVICE_UNAVAILABLE, faults) if faults else (HTTPStatus.OK, ["ok"])
        else:
            status, lines = HTTPStatus.NOT_FOUND, ["Try /metrics, /healthz or /readyz."]
        return status, "text/plain; charset=utf-8", "".join(f"{line}\n" for line in lines).encode()

    def serve(self, host: str, port: int | None = None) -> int:
        """Answer from a thread, and return the port.

        Without `port`, the service takes its usual one, or a free one if another copy has that.
        """
        monitor = self

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                status, content_type, body = monitor.answer(self.path.partition("?")[0])
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: Any) -> None:
                pass

        for candidate in (DEFAULT_PORTS[self._service], 0) if port is None else (port,):
            try:
                server = ThreadingHTTPServer((host, candidate), Handler)
            except OSError as error:
                reason = error.strerror
                continue
            threading.Thread(target=server.serve_forever, name="monitor", daemon=True).start()
            log.info("serving metrics", url=f"http://{host}:{server.server_port}/metrics")
            return server.server_port
        raise NowcastError(
            f"The {self._service} cannot serve metrics on {host}:{candidate} ({reason}); "
            "choose another --metrics-port or --metrics-host."
        )

    def _unhealthy(self) -> list[str]:
        seconds = self._clock() - self._last_beat
        return [f"loop: no turn for {seconds:.0f} s"] if seconds > STUCK_SECONDS else []

    def _unready(self) -> list[str]:
        return self._unhealthy() or [f"{part}: {reason}" for part, reason in self._problems.copy().items()]
