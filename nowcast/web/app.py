"""The web application."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib import metadata
from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.feed.messages import Message
from nowcast.feed.people import is_recalibrated
from nowcast.feed.preview import Preview
from nowcast.feed.reader import SERIES_FORECAST_HOURS, NotFoundError
from nowcast.logs import log
from nowcast.monitoring import Monitor
from nowcast.web import backdrop, grids, places, service
from nowcast.web.guard import Guard
from nowcast.web.site import Clock, Site

_STATIC = Path(__file__).with_name("static")
_WATCH_SECONDS = 0.5
_PREVIEW_SECONDS = 3
_REFILL_SECONDS = 3600


def create_app(
    city: City, monitor: Monitor, token: str | None = None, clock: Clock = time.time, preview: bool = False
) -> FastAPI:
    """With `preview`, it makes a forecast of its own while no worker runs."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        jobs = [_watch(app, monitor), _fill_archive(app), *([_keep_preview(app)] if preview else [])]
        tasks = [asyncio.create_task(job) for job in jobs]
        yield
        for task in tasks:
            task.cancel()

    app = FastAPI(
        title=f"nowcast: {city.name}",
        version=metadata.version("nowcast"),
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own pages load their scripts from the internet
        redoc_url=None,
        exception_handlers={NowcastError: _refuse, RequestValidationError: _refuse},
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.site, app.state.update = Site(city, clock), None
    app.add_middleware(Guard, city=city, token=token, registry=monitor.registry)
    described = [Depends(HTTPBearer(auto_error=False))] if token else []  # for OpenAPI; the guard checks it
    for routes in (grids, places, service, backdrop):
        app.include_router(routes.router, prefix="/api", dependencies=described)
    app.mount("/static", StaticFiles(directory=_STATIC), "static")

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/healthz", include_in_schema=False)
    @app.get("/readyz", include_in_schema=False)
    async def health(request: Request) -> Response:
        status, content_type, body = monitor.answer(request.scope["path"])
        return Response(body, status, media_type=content_type)

    return app


async def _refuse(_: Request, error: Exception) -> Response:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        detail = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
    status = HTTPStatus.NOT_FOUND if isinstance(error, NotFoundError) else HTTPStatus.BAD_REQUEST
    return JSONResponse({"detail": detail}, status)


async def _watch(app: FastAPI, monitor: Monitor) -> None:
    """One look at the store serves every stream of updates."""
    failing = False
    while True:
        try:
            app.state.update, failing = await asyncio.to_thread(_look, app), False
        except Exception:
            if not failing:
                log.exception("the store cannot be read")
            app.state.update, failing = None, True  # streams fall silent, and maps say so
        monitor.problem("store", "cannot be read; see the log" if failing else None)
        monitor.beat()
        await asyncio.sleep(_WATCH_SECONDS)


def _look(app: FastAPI) -> Message:
    site: Site = app.state.site
    if is_recalibrated(site.reader.frames):
        app.state.site = site = Site(site.city, site.clock)
    return site.update()


async def _keep_preview(app: FastAPI) -> None:
    preview, failing = Preview(app.state.site.reader), False
    while True:
        site: Site = app.state.site
        if preview.reader is not site.reader:
            preview = Preview(site.reader)
        try:
            await asyncio.to_thread(preview.refresh, site.clock())
            failing = False
        except Exception:
            if not failing:
                log.exception("no forecast can be previewed")
            failing = True
        await asyncio.sleep(_PREVIEW_SECONDS)


async def _fill_archive(app: FastAPI) -> None:
    """Read frames and recent forecasts ahead of their first request, and drop what has been deleted."""
    while True:
        site: Site = app.state.site
        try:
            closed = await asyncio.to_thread(site.reader.closed)
            await asyncio.to_thread(site.reader.said, closed[-SERIES_FORECAST_HOURS:])
            weeks = site.reader.archive.fill(closed)
            while await asyncio.to_thread(next, weeks, None):
                pass
            log.info("frames cached")
        except Exception:
            log.exception("frames cannot be cached")
        await asyncio.sleep(_REFILL_SECONDS)
