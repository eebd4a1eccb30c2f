"""What is usual for an hour: the median of the same local hour on five comparable days."""

from collections.abc import Callable

import numpy as np

from nowcast.arrays import Floats, Ints
from nowcast.city.calendar import Calendar
from nowcast.feed.quantiles import median

_DAYS_BACK = np.arange(1, 29)
# The same weekday first, then the most recent.
_PREFERRED = _DAYS_BACK[np.argsort(_DAYS_BACK % 7 > 0, kind="stable")]
_DAYS_USED = 5
_FEWEST_DAYS = 2


def comparable_hours(calendar: Calendar, hours: range, closed: range) -> Ints:
    """(hours, 5): the hours among `closed` that say what is usual for each of `hours`, padded with -1."""
    target = np.array(hours)[:, None]
    source = calendar.days_before(target, _PREFERRED)
    usable = calendar.is_day_off(source) == calendar.is_day_off(target)
    usable &= (source >= closed.start) & (source < closed.stop)
    best = np.argsort(~usable, axis=1, kind="stable")[:, :_DAYS_USED]
    return np.take_along_axis(np.where(usable, source, -1), best, axis=1)


def usual(comparable: Ints, read: Callable[[Ints], Floats]) -> Floats:
    """(hours, cells), NaN with fewer than two days to go by. `read` gives (hours, cells) of stored hours."""
    needed = np.unique(comparable[comparable >= 0])
    past = read(needed)
    padded = np.concatenate([past, np.full((1, past.shape[1]), np.nan, past.dtype)])
    days = padded[np.where(comparable >= 0, needed.searchsorted(comparable), -1).T]
    return median(days, _FEWEST_DAYS).astype(past.dtype)
