"""Tells, without reading any counts, whether something that a frame is derived from has changed."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

from nowcast.frames.derive import Frames
from nowcast.frames.site_values import LOOKBACK_HOURS
from nowcast.hours import DAY_HOURS

_LOOKBACK_DAYS = -(-LOOKBACK_HOURS // DAY_HOURS)


class Versions:
    """Every call looks at the store afresh. Only what was read from unchanged files is remembered."""

    def __init__(self, frames: Frames) -> None:
        self._counts = frames.store.counts
        self._closed_hours = lru_cache(1)(lambda _stamp: self._counts.closed_hours())

    def closed_hours(self) -> range:
        return self._closed_hours(self._counts.ends_stamp())

    def of(self, hours: Sequence[int]) -> dict[int, str]:
        """A version for each of `hours` that is stored.

        It covers the hour's counts, the sites known by then, and the week before, which outages rest on.
        """
        weeks = {day: range(day - _LOOKBACK_DAYS, day) for day in {hour // DAY_HOURS for hour in hours}}
        day_stamps = {day: self._counts.day_stamp(day) for day in set[int]().union(*weeks.values())}
        chained = {}
        for day, week in weeks.items():
            chain = hashlib.sha256(b"".join(day_stamps[earlier] for earlier in week))
            for hour, stamp in self._counts.hour_stamps(day).items():
                chain.update(f"{hour} {stamp}".encode())
                chained[hour] = chain.hexdigest()[:24]
        return {
            hour: f"{chained[hour]}-{sites}"
            for hour, sites in zip(hours, self._counts.known_sites(hours), strict=True)
            if hour in chained
        }
