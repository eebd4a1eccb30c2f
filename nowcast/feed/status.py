"""How the service stands, what is wrong, and what to do next. The command and the API both show this."""

import time
from collections.abc import Iterator
from datetime import datetime

from pydantic import BaseModel

from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.frames.store import Store
from nowcast.hours import DAY_HOURS, time_of
from nowcast.lifecycle.ledger import Finding, Heartbeat, Ledger, Standing, Summary, summarise
from nowcast.lifecycle.location import has_registry

STALE_FRAME_HOURS = 2


class Problem(BaseModel):
    what: str
    fix: str


class Status(BaseModel):
    city: str
    simulated: bool
    first_frame: datetime | None
    last_frame: datetime | None  # the start of the last closed hour
    last_forecast: datetime | None  # its issue time
    worker_running: bool
    serving: str | None  # the worker's version, or "baseline"
    champion: str | None
    challenger: str | None
    pinned: bool
    trial_hours: int  # on which the worker has scored the challenger
    verdict: str | None  # the gate's latest
    live: Summary  # over the last day
    drift: list[Finding]
    problems: list[Problem]


def read_status(city: City, ask_registry: bool = True, now: float | None = None) -> Status:
    """Without `ask_registry`, the aliases are as the worker last saw them, and MLflow is not called."""
    now = time.time() if now is None else now
    store = Store(city)
    ledger, stored = Ledger(store.files), store.counts.closed_hours()
    heartbeat, latest = ledger.heartbeat(), ledger.latest()
    running = heartbeat if heartbeat and heartbeat.is_alive(now) else None
    faults = [running.refusal, running.registry_fault, running.calendar_fault] if running else []
    standing = heartbeat.standing if heartbeat else None
    if ask_registry:
        standing, fault = _ask(city, standing)
        faults.append(fault)
    known = standing or Standing()
    span = max(DAY_HOURS, city.promotion.hours)
    reports = ledger.span(range(stored.stop - span, stored.stop))
    issued = next(store.forecasts.issue_times(), None)
    status = Status(
        city=city.name,
        simulated=city.simulated,
        first_frame=time_of(stored[0]) if stored else None,
        last_frame=time_of(stored[-1]) if stored else None,
        last_forecast=time_of(*issued) if issued else None,
        worker_running=running is not None,
        serving=running.serving if running else None,
        trial_hours=sum(
            one.trial is not None and one.trial.versions == (known.champion, known.challenger)
            for one in reports
        ),
        live=summarise(report for report in reports if report.hour >= stored.stop - DAY_HOURS),
        drift=latest.findings if latest else [],
        problems=[_split(fault) for fault in dict.fromkeys(faults) if fault],
        **known.model_dump(),
    )
    status.problems += _feed_problems(status, heartbeat, stored, now)
    if stored and standing:
        status.problems += _model_problems(status, len(stored))
    return status


def _ask(city: City, last_seen: Standing | None) -> tuple[Standing | None, str | None]:
    if not has_registry(city):
        return Standing(), None
    from nowcast.lifecycle.registry import Registry

    try:
        registry = Registry(city)
        last_seen = registry.standing()
        if last_seen.champion:
            registry.verify(last_seen.champion)
    except NowcastError as error:
        return last_seen, str(error)
    return last_seen, None


def _split(fault: str) -> Problem:
    """An error's message names the cause, then after a semicolon the fix."""
    what, _, fix = fault.rpartition("; ")
    return Problem(what=f"{what}.", fix=fix[:1].upper() + fix[1:]) if what else Problem(what=fault, fix="")


def _feed_problems(
    status: Status, heartbeat: Heartbeat | None, stored: range, now: float
) -> Iterator[Problem]:
    if not stored:
        yield Problem(
            what="There are no frames.",
            fix="Load files with `nowcast ingest FILE`, or start `nowcast up` and send records to Kafka.",
        )
        return
    age = int(now / 3600 - stored.stop)
    if age >= STALE_FRAME_HOURS:
        yield Problem(
            what=f"The last frame ended {f'{age} hours' if age < 72 else f'{age // 24:,} days'} ago.",
            fix="Unless this is past data, check the feed, `nowcast aggregate` and `nowcast assemble`.",
        )
    if not status.worker_running:
        last = f" It was last seen at {heartbeat.time:%Y-%m-%d %H:%M} UTC." if heartbeat else ""
        yield Problem(
            what=f"No worker is publishing forecasts.{last}",
            fix="Run `nowcast up` to go live, or `nowcast serve` to see the forecast on the map.",
        )
    elif status.last_forecast is None or status.last_forecast < time_of(stored.stop - 1):
        yield Problem(
            what="The worker's forecasts are behind the frames.",
            fix="After a replay it catches up by itself; otherwise read its log.",
        )


def _model_problems(status: Status, stored_hours: int) -> Iterator[Problem]:
    if status.champion is None:
        enough = stored_hours >= 3 * DAY_HOURS
        yield Problem(
            what="There is no champion, so forecasts come from a baseline.",
            fix="Run `nowcast train`." if enough else "Once three days are stored, run `nowcast train`.",
        )
    if status.drift:
        first, more = status.drift[0], len(status.drift) - 1
        if status.pinned:
            fix = "The champion is pinned; run `nowcast unpin` to let a retrained model take over."
        elif status.challenger:
            fix = f"Version {status.challenger} is on trial, and takes over if it wins."
        else:
            fix = (
                "The review DAG retrains if the champion predates this; without Airflow, run `nowcast train`."
            )
        yield Problem(
            what=f"Drift in {first.area}: {first.detail}{f' (and {more} more)' if more else ''}.",
            fix=f"{fix} If the cause is a known event or bad data, add it to events.file.",
        )
