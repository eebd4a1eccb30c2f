"""An ARMA(2, 1) for each cell, all fitted at once by the two regressions of Hannan and Rissanen."""

from pathlib import Path

import numpy as np

from nowcast.arrays import Floats
from nowcast.hours import DAY_HOURS, WEEK_HOURS
from nowcast.models.history import History
from nowcast.models.profile import filled, last_seen, mean_seen, seasonal_profile
from nowcast.models.protocol import Forecaster
from nowcast.models.storage import load_arrays, save_arrays

_LONG_ORDER = 8
_TRAINING_HOURS = 4 * WEEK_HOURS
_LIMIT = 0.99  # keeps the process stationary and invertible


def fit_arma(series: Floats) -> Floats:
    """(3, cells): the two autoregressive terms and the moving-average one, of (hours, cells) around 0."""
    lagged = [series[_LONG_ORDER - lag : len(series) - lag] for lag in range(_LONG_ORDER + 1)]
    shocks = lagged[0] - sum(slope * one for slope, one in zip(_regress(*lagged), lagged[1:], strict=True))
    first, second, moving = _regress(lagged[0][1:], lagged[1][1:], lagged[2][1:], shocks[:-1])
    second = second.clip(-_LIMIT, _LIMIT)
    bound = _LIMIT * (1 - second)
    return np.stack([first.clip(-bound, bound), second, moving.clip(-_LIMIT, _LIMIT)])


def _regress(target: Floats, *inputs: Floats) -> Floats:
    """Least squares for each cell, over the hours where nothing is missing. Returns (inputs, cells)."""
    columns = np.stack([one.T for one in (target, *inputs)], axis=-1)
    columns[np.isnan(columns).any(axis=-1)] = 0
    moments = (columns.swapaxes(1, 2) @ columns).astype(float)
    ridge = (1e-5 * moments[:, :1, :1] + 1e-12) * np.eye(len(inputs))
    return np.linalg.solve(moments[:, 1:, 1:] + ridge, moments[:, 1:, :1])[..., 0].T.astype(np.float32)


class Arma(Forecaster):
    """The paper's models the values; the served one, their difference from the seasonal profile."""

    _learnt: dict[str, Floats]

    def fit(self, history: History, validation_hours: int, previous: Forecaster | None = None) -> None:
        self.refit(history.until(history.end - validation_hours))

    def refit(self, history: History) -> None:
        hours = np.arange(max(history.start, history.end - _TRAINING_HOURS), history.end)
        series = history.at(hours) - self._profile(history, hours)
        mean = filled(mean_seen(series))
        self._learnt = {"mean": mean, "terms": fit_arma(series - mean)}

    def predict(self, history: History, horizons: int) -> Floats:
        hours = np.arange(history.end - DAY_HOURS, history.end + horizons)
        usual = self._profile(history, hours) + self._learnt["mean"]
        series = history.at(hours) - usual
        first, second, moving = self._learnt["terms"]
        last = before = shock = np.zeros_like(first)
        for index, observed in enumerate(series):
            expected = first * last + second * before + moving * shock
            series[index] = filled(observed, expected)
            last, before, shock = series[index], last, series[index] - expected
        latest = last_seen(history.values)
        forecast = (series + usual)[-horizons:].reshape(horizons, *history.shape)
        return filled(forecast, latest) + 0 * latest

    def _profile(self, history: History, hours: np.ndarray) -> Floats:
        return (
            np.zeros((len(hours), 1), np.float32) if self.settings.paper else seasonal_profile(history, hours)
        )

    def save(self, folder: Path) -> None:
        save_arrays(folder, "arma", self._learnt)

    def load(self, folder: Path) -> None:
        self._learnt = load_arrays(folder, "arma")
