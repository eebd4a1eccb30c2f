"""The usual: what an hour looked like on other days."""

import numpy as np

from nowcast.arrays import Floats, Ints
from nowcast.city.calendar import Calendar
from nowcast.hours import DAY_HOURS
from nowcast.models.history import History

PROFILE_DAYS = 56
_CLOSEST_DAYS = 24  # of those; the rest weigh too little to be worth reading
BORROWED_DAYS = 14
_DAILY_DECAY = 0.95
_SAME_WEEKDAY, _OTHER_DAY_TYPE, _OTHER_NIGHT_TYPE = 2.5, 0.03, 0.3
_SUNDAY = 6


def likeness(calendar: Calendar, target: Ints, source: Ints) -> Floats:
    """How much the hours `source` say about `target`, the same local time on another day."""

    def is_alike(shift: int) -> np.ndarray:
        return np.asarray(calendar.is_day_off(source + shift) == calendar.is_day_off(target + shift))

    def weekday(hours: Ints) -> Ints:
        return np.where(calendar.is_holiday(hours), _SUNDAY, calendar.weekday(hours))

    # The small hours belong to the day before as well, and the evening to the day after.
    same_type = np.where(is_alike(-5) & is_alike(6), 1, _OTHER_NIGHT_TYPE)
    weight = np.where(is_alike(0), same_type, _OTHER_DAY_TYPE)
    weight *= np.where(weekday(source) == weekday(target), _SAME_WEEKDAY, 1)
    return np.asarray(weight * _DAILY_DECAY ** (abs(target - source) / DAY_HOURS), np.float32)


def comparable_hours(history: History, hour: int) -> Ints:
    """The same local time on the days of `history` that are most like the day of `hour`.

    A forecast has only earlier days. A training hour in the first two weeks borrows later ones, so that a
    short history teaches with profiles as good as those that it will serve with.
    """
    earlier = history.calendar.days_before(np.array(hour), np.arange(1, PROFILE_DAYS + 1))
    later = history.calendar.days_before(np.array(hour), -np.arange(1, BORROWED_DAYS + 1))
    earlier = earlier[(earlier >= history.start) & (earlier < history.end)]
    source = np.concatenate([earlier, later[later < history.end][: max(BORROWED_DAYS - len(earlier), 0)]])
    weight = likeness(history.calendar, np.array(hour), source)
    weight[:1] = np.inf  # yesterday, however unlike
    return np.asarray(source[np.sort(np.argsort(-weight, kind="stable")[:_CLOSEST_DAYS])])


def seasonal_profile(history: History, hours: Ints) -> Floats:
    """(hours, cells): the weighted mean of earlier days, NaN where none was seen."""
    profile = []
    for hour in hours:
        source = comparable_hours(history.until(min(hour, history.end)), hour)
        profile.append(weighted_mean(history.at(source), likeness(history.calendar, hour, source)))
    return np.stack(profile)


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """Along the first axis, over what is not missing. `weights` has the leading axes of `values`."""
    weights = weights.reshape(weights.shape + (1,) * (values.ndim - weights.ndim))
    seen = ~np.isnan(values)
    if seen.all():
        total, weight = np.einsum("d...,d...->...", weights, values), weights.sum(axis=0)
    else:
        total = np.einsum("d...,d...->...", weights, np.where(seen, values, 0))
        weight = np.einsum("d...,d...->...", weights, seen.astype(np.float32))
    return np.asarray(total / np.where(weight > 0, weight, np.nan))


def mean_seen(values: Floats) -> Floats:
    """The plain mean along the first axis; NaN, without a warning, where all is missing."""
    return weighted_mean(values, np.ones(len(values), np.float32))


def filled(values: Floats, fallback: Floats | float = 0) -> Floats:
    return np.where(np.isnan(values), fallback, values)


def last_seen(values: Floats) -> Floats:
    """Each cell's latest value that is not missing."""
    latest = np.array(values[-1])
    missing = np.isnan(latest)
    series = values[:, missing][::-1]
    latest[missing] = series[np.isfinite(series).argmax(axis=0), np.arange(series.shape[1])]
    return latest
