"""Times and ranges as users give them."""

import re
from datetime import datetime
from functools import lru_cache

import polars as pl

from nowcast.errors import NowcastError
from nowcast.frames.derive import Frames
from nowcast.hours import HOUR_MS, MINUTE_MS, time_of
from nowcast.inputs import stored_hours
from nowcast.records.times import parse_times

Time = str | datetime


@lru_cache(1024)
def parse_time(time: Time, timezone: str) -> tuple[int, int]:
    """The hour and its minutes. A date is its midnight, and a time without an offset is local."""
    text = time if isinstance(time, str) else time.isoformat()
    stamp = f"{text}T00:00" if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else text
    milliseconds, reason = parse_times(pl.Series([stamp]), timezone).row(0)
    if milliseconds is None:
        raise NowcastError(f"{text[:40]!r} cannot be used ({reason}); write it like 2024-02-05T18:00Z.")
    return milliseconds // HOUR_MS, milliseconds % HOUR_MS // MINUTE_MS


def hours_between(start: Time | None, end: Time | None, default: range, timezone: str) -> range:
    """The hours that overlap the time from `start` up to `end`."""
    first, stop = default.start, default.stop
    if start is not None:
        first = parse_time(start, timezone)[0]
    if end is not None:
        stop, minutes = parse_time(end, timezone)
        stop += minutes > 0
    if start is not None and end is not None and first >= stop:
        raise NowcastError("The range ends before it starts; the end is not included, so make it later.")
    return range(first, stop)


def exported_hours(frames: Frames) -> range:
    """Every stored hour, with the one that is still running."""
    return frames.store.counts.stored_hours() or stored_hours(frames)  # it explains an empty store


def stored_between(start: Time | None, end: Time | None, stored: range, timezone: str) -> range:
    asked = hours_between(start, end, stored, timezone)
    hours = range(max(asked.start, stored.start), min(asked.stop, stored.stop))
    if not hours:
        raise NowcastError(
            f"No frame is stored in that range; ask for hours from {time_of(stored.start).isoformat()} "
            f"up to {time_of(stored.stop).isoformat()}."
        )
    return hours
