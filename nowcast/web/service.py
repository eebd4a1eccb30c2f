"""Routes about the service itself: status, scores, alerts, explanations and the stream of updates."""

import asyncio
import time
from collections.abc import AsyncIterator
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from nowcast.feed.crowding import Alert, stored_alerts
from nowcast.feed.messages import encode
from nowcast.feed.reader import NotFoundError
from nowcast.feed.status import Status as ServiceStatus
from nowcast.feed.status import read_status
from nowcast.hours import DAY_HOURS, time_of
from nowcast.lifecycle.ledger import Ledger, Summary, summarise
from nowcast.web import schemas
from nowcast.web.site import SLOW, Site, TheSite, When

if TYPE_CHECKING:
    from nowcast.feed.explanations import Explanations

router = APIRouter()
MAX_SCORED_HOURS = 32 * DAY_HOURS
_GLANCE_SECONDS = 0.1
_REPEAT_SECONDS = 15


class Status(schemas.Update):
    service: ServiceStatus


class HourScore(schemas.Schema):
    time: datetime
    model_version: str | None
    score: Summary


class Scores(schemas.Answer):
    unit: str
    summary: Summary
    hours: list[HourScore]


@router.get("/status")
def status(site: TheSite) -> Status:
    """Whether the feed is fresh, and the state of its models."""
    return Status(**site.update(), service=read_status(site.city, ask_registry=False, now=site.clock()))


@router.get("/scores")
def scores(site: TheSite, hours: Annotated[int, Query(ge=1, le=MAX_SCORED_HOURS)] = DAY_HOURS) -> Scores:
    """How the next-hour forecasts of the last `hours` turned out, against the baselines."""
    frames = site.reader.frames
    reports = Ledger(frames.store.files).span(site.closed()[-hours:])
    each = [
        HourScore(time=time_of(report.hour), model_version=report.model_version, score=summarise([report]))
        for report in reports
    ]
    return Scores(
        stale=site.why_stale() is not None, unit=frames.unit, summary=summarise(reports), hours=each
    )


@router.get("/alerts")
def alerts(site: TheSite) -> list[Alert]:
    """The open crowd episodes and the last 200 that ended, newest first."""
    return stored_alerts(site.reader.frames.store.files)


@router.get("/cells/{row}/{col}/explanation", dependencies=[SLOW])
def explanation(site: TheSite, row: int, col: int, time: When = None) -> dict[str, Any]:
    """What moved a cell's forecast, as issued at the start of that hour. A hidden cell has none.

    `base` and the contributions of the `variables` add up to `forecast`; so do `categories` and `groups`.
    """
    site.reader.cell(row, col)
    forecast = site.reader.forecast((site.hour(time, site.closed().stop), 0))
    if forecast.hidden[0, row, col]:
        raise NotFoundError(f"Cell {row}, {col} is hidden at that hour, so its forecast is not explained.")
    explained = _explanations(site).of(forecast, row, col).as_dict()
    about = {"issued": time_of(forecast.hour), "model_version": forecast.model_version}
    return {**explained, **about, "flags": forecast.flags, "stale": site.why_stale() is not None}


@lru_cache(1)
def _explanations(site: Site) -> "Explanations":
    from nowcast.feed.explanations import Explanations

    return Explanations(site.reader.frames, site.reader.archive)


@router.get(
    "/updates",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def updates(request: Request) -> Response:
    """Server-sent events named `update`: one at once, one on every change, and one every 15 seconds."""
    state = request.app.state

    async def events() -> AsyncIterator[bytes]:
        sent, sent_at = None, 0.0
        while not state.server.should_exit:
            if state.update and (state.update != sent or time.monotonic() - sent_at > _REPEAT_SECONDS):
                sent, sent_at = state.update, time.monotonic()
                yield b"event: update\ndata: " + encode(sent) + b"\n\n"
            await asyncio.sleep(_GLANCE_SECONDS)

    return StreamingResponse(events(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
