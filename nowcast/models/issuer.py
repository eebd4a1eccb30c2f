"""Forecasts with their intervals. The worker, the backtest and validation all forecast through this."""

from dataclasses import dataclass

import numpy as np

from nowcast.arrays import Floats
from nowcast.errors import NowcastError
from nowcast.models.history import LOOKBACK_HOURS, History
from nowcast.models.protocol import MAX_HORIZON, Forecaster
from nowcast.models.scores import Scores

_QUANTILES = (0.1, 0.9)
_MEMORY = 0.9


@dataclass(frozen=True)
class Prediction:
    """Arrays are (horizons, rows, cols). `lower` to `upper` is the 80% interval."""

    value: Floats
    lower: Floats
    upper: Floats

    def scores(self, truth: Floats, horizon: int = 1) -> Scores:
        """Cells that had never been seen have no forecast, and are not scored."""
        value, lower, upper = (grids[horizon - 1] for grids in (self.value, self.lower, self.upper))
        return Scores.of(np.where(np.isnan(value), np.nan, truth), value, lower, upper)


class Issuer:
    """Call it hour after hour: it adapts its intervals to how its earlier forecasts turned out."""

    def __init__(self, forecaster: Forecaster, widths: list[list[float]] | None = None) -> None:
        self._forecaster = forecaster
        self.widths = np.array(widths or [[-0.2, 0.2]] * MAX_HORIZON)  # relative errors, per horizon
        self._pending: dict[int, Floats] = {}

    def issue(self, history: History, horizons: int) -> Prediction:
        if not 1 <= horizons <= MAX_HORIZON:
            raise NowcastError(f"Forecasts reach 1 to {MAX_HORIZON} hours ahead, not {horizons}.")
        history = history.last(LOOKBACK_HOURS)
        self._adapt(history)
        value = self._forecaster.predict(history, horizons).clip(min=0)
        if (np.isfinite(history.values[-1]) & ~np.isfinite(value)).any():
            raise NowcastError("The model's forecast is not a number for an observed cell; retrain it.")
        self._pending[history.end] = value
        below, above = self.widths[:horizons].T[..., None, None].astype(value.dtype) * _scale(value)
        return Prediction(value, (value + below.clip(max=0)).clip(min=0), value + above.clip(min=0))

    def _adapt(self, history: History) -> None:
        if history.end in self._pending:
            return
        closed = history.end - 1
        self._pending = {
            first: value for first, value in self._pending.items() if first <= closed < first + len(value)
        }
        for first, value in self._pending.items():
            errors = (history.values[-1] - value[closed - first]) / _scale(value[closed - first])
            if np.isfinite(errors).any():
                latest = np.nanquantile(errors, _QUANTILES)
                self.widths[closed - first] += (1 - _MEMORY) * (latest - self.widths[closed - first])


def _scale(value: Floats) -> Floats:
    return np.asarray(value + 0.05 * np.nan_to_num(value).mean(axis=(-2, -1), keepdims=True) + 1e-6)
