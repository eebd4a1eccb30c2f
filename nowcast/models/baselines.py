"""Forecasts that need no training."""

from pathlib import Path

import numpy as np

from nowcast.arrays import Floats
from nowcast.hours import DAY_HOURS
from nowcast.models.history import History
from nowcast.models.profile import last_seen, seasonal_profile


class _Untrained:
    def fit(self, history: History, validation_hours: int) -> None:
        """There is nothing to learn."""

    def refit(self, history: History) -> None:
        """There is nothing to learn."""

    def save(self, folder: Path) -> None:
        """There is nothing to keep."""

    def load(self, folder: Path) -> None:
        """There is nothing to read."""


class Persistence(_Untrained):
    """Every hour ahead is like the last one seen."""

    def predict(self, history: History, horizons: int) -> Floats:
        return np.repeat(last_seen(history.values)[None], horizons, axis=0)


class Seasonal(_Untrained):
    """Every hour is as usual for its time and type of day."""

    def predict(self, history: History, horizons: int) -> Floats:
        hours = history.end + np.arange(horizons)
        usual = seasonal_profile(history, history.values.reshape(len(history), -1), hours)
        usual = usual.reshape(horizons, *history.shape)
        return np.where(np.isnan(usual), last_seen(history.values), usual)


def best_baseline(history: History) -> str:
    """The baseline that would have had the lower error over the last day."""
    if len(history) < 2 * DAY_HOURS:
        return "persistence"
    series = history.values.reshape(len(history), -1)
    usual = seasonal_profile(history, series, np.arange(history.end - DAY_HOURS, history.end))
    truth, previous = series[-DAY_HOURS:], series[-DAY_HOURS - 1 : -1]
    return "seasonal" if np.nansum(abs(previous - truth) - abs(usual - truth)) > 0 else "persistence"
