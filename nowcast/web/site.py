"""What the routes share: the city's reader, the clock and whether the feed is fresh."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Query, Request, Response

from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.feed.messages import Message, encode, issue_fields
from nowcast.feed.ranges import Time, hours_between, parse_time
from nowcast.feed.reader import NotFoundError, Reader
from nowcast.frames.derive import Frames
from nowcast.hours import DAY_HOURS, time_of
from nowcast.lifecycle.ledger import Ledger

Clock = Callable[[], float]
When = Annotated[
    str | None, Query(description="ISO 8601, or a date. Without an offset, the city's local time.")
]
_WATCHED_HOURS = 3 * DAY_HOURS


class Site:
    def __init__(self, city: City, clock: Clock) -> None:
        self.city, self.reader, self.clock = city, Reader(Frames(city)), clock
        self.zones = self.reader.zones  # now, so that a bad file stops the server from starting
        self.slow_turn = asyncio.Lock()

    def closed(self) -> range:
        if not (hours := self.reader.closed()):
            raise NotFoundError("No frames are stored yet; run `nowcast ingest FILE`, or start the feed.")
        return hours

    def hour(self, time: Time | None, default: int) -> int:
        return default if time in (None, "latest") else parse_time(time, self.city.timezone)[0]

    def hours(self, start: Time | None, end: Time | None, default: range, most: int) -> range:
        """With only one of its ends, a range is as long as `default`."""
        hours = hours_between(start, end, default, self.city.timezone)
        if start is None:
            hours = range(hours.stop - len(default), hours.stop)
        elif end is None:
            hours = range(hours.start, hours.start + len(default))
        if len(hours) > most:
            raise NowcastError(f"One request covers up to {most:,} hours, not {len(hours):,}; ask in parts.")
        return hours

    def is_old(self, now: float, hour: int, minutes: int = 0) -> bool:
        """Read the clock before the store, as the demo's clock moves by hours."""
        return now / 60 - (hour * 60 + minutes) > self.city.web.stale_after_minutes

    def why_stale(self) -> str | None:
        now, closed, issue = self.clock(), self.reader.closed(), self.reader.last_issue()
        limit = self.city.web.stale_after_minutes
        if not closed:
            return "No frames are stored."
        if self.is_old(now, closed.stop):
            return f"No hour has closed in the last {limit} minutes."
        if issue and self.is_old(now, *issue):
            return f"No forecast has been issued in the last {limit} minutes."
        return None

    def update(self) -> Message:
        closed, forecast, reason = self.reader.closed(), None, self.why_stale()
        with suppress(NotFoundError):
            latest = self.reader.forecast(self.reader.last_issue())
            forecast = issue_fields(latest, (latest.hour, latest.minutes), latest.hour)
        recent, files = closed[-_WATCHED_HOURS:], self.reader.frames.store.files
        scored = Ledger(files).read(closed.stop - 1) is not None
        issues = sorted(self.reader.forecasts.stamps(range(closed.stop, closed.stop + 1)).items())
        counts, basis = self.reader.archive.versions.of(recent), self.reader.frames.basis
        contents = counts, basis, forecast, issues, files.stamps("alerts"), scored
        return {
            "version": hashlib.sha256(repr(contents).encode()).hexdigest()[:16],
            "stale": reason is not None,
            "reason": reason,
            "frames_until": time_of(closed.stop) if closed else None,
            "forecast": forecast,
        }

    def answer(self, fields: Message) -> Response:
        return json({**fields, "stale": self.why_stale() is not None})


def json(message: object) -> Response:
    return Response(encode(message), media_type="application/json")


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


TheSite = Annotated[Site, Depends(_site)]


async def _in_turn(site: TheSite) -> AsyncIterator[None]:
    async with site.slow_turn:
        yield


# Slow routes run one at a time and wait without a thread, so that they never hold up the others.
SLOW = Depends(_in_turn, scope="function")
