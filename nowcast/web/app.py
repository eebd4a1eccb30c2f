"""The web application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response

from nowcast.city.file import City
from nowcast.monitoring import Monitor


def create_app(city: City, monitor: Monitor, token: str | None = None) -> FastAPI:
    async def beat() -> None:
        while True:
            monitor.beat()
            await asyncio.sleep(1)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(beat())
        yield
        task.cancel()

    app = FastAPI(title=f"nowcast: {city.name}", lifespan=lifespan, docs_url=None, redoc_url=None)

    @app.get("/healthz")
    @app.get("/readyz")
    async def health(request: Request) -> Response:
        status, content_type, body = monitor.answer(request.url.path)
        return Response(body, status, media_type=content_type)

    return app
