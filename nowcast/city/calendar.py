"""What an hour means to the people who live there: local time, weekdays and holidays."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import holidays
import numpy as np
import pandas as pd

from nowcast.arrays import Ints, Mask
from nowcast.hours import DAY_HOURS

_BLOCK_HOURS = 4096


class _Table(NamedTuple):
    """A row per hour."""

    local: Ints  # the wall clock, in hours since 1970
    is_holiday: Mask
    is_day_off: Mask


@dataclass(frozen=True)
class Calendar:
    """Every method maps an array of hours to an array of the same shape."""

    timezone: str
    country: str | None = None

    def hour_of_day(self, hours: Ints) -> Ints:
        return self._local(hours) % DAY_HOURS

    def weekday(self, hours: Ints) -> Ints:
        """Monday is 0."""
        return _weekday(self._local(hours))

    def is_holiday(self, hours: Ints) -> Mask:
        table, rows = self._look_up(hours)
        return table.is_holiday[rows]

    def is_day_off(self, hours: Ints) -> Mask:
        table, rows = self._look_up(hours)
        return table.is_day_off[rows]

    def days_before(self, hours: Ints, days: Ints | int) -> Ints:
        """The hour with the same local time, `days` earlier, across clock changes."""
        earlier = hours - DAY_HOURS * days
        return np.asarray(earlier + (self._local(hours) - DAY_HOURS * days - self._local(earlier)))

    def _local(self, hours: Ints) -> Ints:
        table, rows = self._look_up(hours)
        return table.local[rows]

    def _look_up(self, hours: Ints) -> tuple[_Table, Ints]:
        """Models ask about the same few weeks at every forecast, so whole blocks of hours are cached."""
        hours = np.asarray(hours, np.int64)
        first, last = (int(hours.min()), int(hours.max())) if hours.size else (0, 0)
        start, stop = first // _BLOCK_HOURS * _BLOCK_HOURS, (last // _BLOCK_HOURS + 1) * _BLOCK_HOURS
        return _table(self, start, stop), hours - start


def _weekday(local: Ints) -> Ints:
    return (local // DAY_HOURS + 3) % 7


@lru_cache(64)
def _table(calendar: Calendar, start: int, stop: int) -> _Table:
    times = pd.DatetimeIndex(np.arange(start, stop).astype("datetime64[h]"), tz="UTC")
    wall = times.tz_convert(calendar.timezone).tz_localize(None)
    years = range(wall[0].year, wall[-1].year + 1)
    known = (
        holidays.country_holidays(calendar.country, years=years)
        if calendar.country
        else holidays.HolidayBase()
    )
    local = wall.to_numpy("datetime64[h]").astype(np.int64)
    is_holiday = np.isin(wall.to_numpy("datetime64[D]"), np.array(list(known), "datetime64[D]"))
    return _Table(local, is_holiday, is_holiday | np.isin(_weekday(local), sorted(known.weekend)))
