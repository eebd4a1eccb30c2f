"""The usual: what an hour looked like on earlier days."""

import numpy as np
from scipy import sparse

from nowcast.arrays import Floats, Ints
from nowcast.models.history import History

PROFILE_DAYS = 28
_DAILY_DECAY = 0.93
_OTHER_DAY_TYPE = 0.05
_SAME_WEEKDAY = 2.5


def seasonal_profile(history: History, series: Floats, hours: Ints) -> Floats:
    """A weighted mean of `series` at the same local time on the days before each of `hours`.

    `series` is (len(history), cells) and the result (len(hours), cells): NaN where no such day was seen.
    """
    calendar, days = history.calendar, np.arange(1, PROFILE_DAYS + 1)
    target = hours[:, None]
    source = calendar.days_before(target, days)
    same_type = calendar.is_day_off(source) == calendar.is_day_off(target)
    weight = _DAILY_DECAY**days * np.where(same_type, np.where(days % 7, 1, _SAME_WEEKDAY), _OTHER_DAY_TYPE)

    row, day = np.nonzero((source >= history.start) & (source < history.end))
    needed, column = np.unique(source[row, day] - history.start, return_inverse=True)
    weights = sparse.csr_array(
        (weight[row, day].astype(np.float32), (row, column)), shape=(len(hours), len(needed))
    )
    past = series[needed]
    seen = weights @ np.isfinite(past).astype(np.float32)
    return np.asarray(weights @ np.nan_to_num(past) / np.where(seen > 0, seen, np.nan))


def last_seen(values: Floats) -> Floats:
    """Each cell's latest value that is not missing."""
    age = np.isfinite(values)[::-1].argmax(axis=0)
    return np.take_along_axis(values, len(values) - 1 - age[None], axis=0)[0]  # type: ignore[no-any-return]
