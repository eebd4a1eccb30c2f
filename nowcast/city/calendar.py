"""What an hour means to the people who live there: local time, weekdays and holidays."""

from dataclasses import dataclass
from functools import cache

import holidays
import numpy as np
import pandas as pd

from nowcast.arrays import Ints, Mask
from nowcast.hours import DAY_HOURS


@dataclass(frozen=True)
class Calendar:
    """Every method maps an array of hours to an array of the same shape."""

    timezone: str
    country: str | None = None

    def hour_of_day(self, hours: Ints) -> Ints:
        return self._local(hours) % DAY_HOURS

    def weekday(self, hours: Ints) -> Ints:
        """Monday is 0."""
        return (self._local(hours) // DAY_HOURS + 3) % 7

    def is_holiday(self, hours: Ints) -> Mask:
        days = (self._local(hours) // DAY_HOURS).astype("datetime64[D]")
        years = np.unique(days.astype("datetime64[Y]")).astype(int) + 1970
        dates = [date for year in years for date in _holidays(self.country, int(year))]
        return np.isin(days, np.array(dates, "datetime64[D]"))

    def is_day_off(self, hours: Ints) -> Mask:
        weekend = sorted(_holidays(self.country, None).weekend)
        return np.isin(self.weekday(hours), weekend) | self.is_holiday(hours)

    def days_before(self, hours: Ints, days: Ints | int) -> Ints:
        """The hour with the same local time, `days` earlier, across clock changes."""
        earlier = hours - DAY_HOURS * days
        return np.asarray(earlier + (self._local(hours) - DAY_HOURS * days - self._local(earlier)))

    def _local(self, hours: Ints) -> Ints:
        times = pd.DatetimeIndex(np.ravel(hours).astype("datetime64[h]"), tz="UTC")
        local = times.tz_convert(self.timezone).tz_localize(None).to_numpy("datetime64[h]")
        return np.asarray(local, dtype=np.int64).reshape(np.shape(hours))


@cache
def _holidays(country: str | None, year: int | None) -> holidays.HolidayBase:
    return holidays.country_holidays(country, years=year) if country else holidays.HolidayBase()
