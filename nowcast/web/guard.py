"""What every request passes through: the token or the loopback check, safe headers, and metrics."""

import secrets
import time
from http import HTTPStatus
from urllib.parse import urlsplit

from fastapi.responses import JSONResponse
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nowcast.city.file import City
from nowcast.web.server import is_loopback

_OPEN = ("/", "/healthz", "/readyz")  # and /static/: the page's shell holds no data, and asks for the token
_STREAM = "updates"


class Guard:
    def __init__(self, app: ASGIApp, city: City, token: str | None, registry: CollectorRegistry) -> None:
        self._app, self._token = app, token
        basemap = urlsplit(city.web.basemap or "").netloc
        self._headers = [
            (b"content-security-policy", f"default-src 'self'; img-src 'self' {basemap}".strip().encode()),
            (b"x-content-type-options", b"nosniff"),
            (b"cache-control", b"no-cache"),  # any frame may be revised
        ]
        self._requests = Counter("nowcast_http_requests", "Requests.", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "nowcast_http_request_duration_seconds", "Time to answer.", ["route"], registry=registry
        )
        for status in (200, 500):
            self._requests.labels("other", status)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 500

        async def with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *self._headers]
            await send(message)

        try:
            return await (self._refusal(scope) or self._app)(scope, receive, with_headers)
        finally:
            route = getattr(scope.get("route"), "name", None) or "other"
            self._requests.labels(route, int(status)).inc()
            if route != _STREAM:
                self._seconds.labels(route).observe(time.perf_counter() - start)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if self._token is None:
            # Any web page can point a name of its own at 127.0.0.1, and would then read the feed.
            host = headers.get("host", "")
            if is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]):
                return None
            detail = "Without a token this feed answers only as localhost; set $NOWCAST_TOKEN to share it."
            return JSONResponse({"detail": detail}, HTTPStatus.FORBIDDEN)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_known = scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), self._token.encode())
        if is_known or scope["path"] in _OPEN or scope["path"].startswith("/static/"):
            return None
        detail = "This feed needs its token; send `Authorization: Bearer TOKEN`."
        return JSONResponse({"detail": detail}, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer"})
