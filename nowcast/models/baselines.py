"""Forecasts that need no training."""

import numpy as np

from nowcast.arrays import Floats
from nowcast.hours import DAY_HOURS
from nowcast.models.history import History
from nowcast.models.profile import filled, last_seen, mean_seen, seasonal_profile
from nowcast.models.protocol import Forecaster


class Persistence(Forecaster):
    """Every hour ahead is like the last one seen."""

    def predict(self, history: History, horizons: int) -> Floats:
        return np.repeat(last_seen(history.values)[None], horizons, axis=0)


class RecentMean(Forecaster):
    """Every hour ahead is like the mean of the last four."""

    def predict(self, history: History, horizons: int) -> Floats:
        mean = filled(mean_seen(history.values[-self.settings.steps :]), last_seen(history.values))
        return np.repeat(mean[None], horizons, axis=0)


class Seasonal(Forecaster):
    """Every hour is as usual for its time and type of day."""

    def predict(self, history: History, horizons: int) -> Floats:
        usual = seasonal_profile(history, history.end + np.arange(horizons))
        return filled(usual.reshape(horizons, *history.shape), last_seen(history.values))


def best_baseline(history: History) -> str:
    """The baseline that would have had the lower error over the last day."""
    if len(history) < 2 * DAY_HOURS:
        return "persistence"
    hours = np.arange(history.end - DAY_HOURS, history.end)
    usual, truth, previous = seasonal_profile(history, hours), history.at(hours), history.at(hours - 1)
    return "seasonal" if np.nansum(abs(previous - truth) - abs(usual - truth)) > 0 else "persistence"
