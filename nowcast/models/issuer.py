"""Forecasts with their intervals. The worker and the backtest both forecast through this."""

import copy
from dataclasses import replace

import numpy as np

from nowcast.arrays import Floats
from nowcast.errors import NowcastError
from nowcast.hours import WEEK_HOURS
from nowcast.models.history import History
from nowcast.models.intervals import DRAWS, Intervals, Outcome
from nowcast.models.prediction import Prediction as Prediction
from nowcast.models.profile import filled
from nowcast.models.protocol import MAX_HORIZON, Forecaster
from nowcast.models.refresh import Refresher

_WARM_UP_HOURS = 6
_HALF_WIDTH = 1.2816  # of a normal 80% interval, in standard deviations


def forecast(forecaster: Forecaster, history: History, horizons: int) -> Floats:
    """The forecaster's grids: never negative, and zero for a cell that has been empty for a week."""
    value = forecaster.predict(history, horizons).clip(min=0).astype(np.float32)
    if (np.isfinite(history.values[-1]) & ~np.isfinite(value)).any():
        raise NowcastError("The model's forecast is not a number for an observed cell; retrain it.")
    if len(history) >= WEEK_HOURS:
        value[:, (history.values[-WEEK_HOURS:] == 0).all(axis=0)] = 0
    return value


class Issuer:
    """Call it hour after hour: it adapts its intervals to how its earlier forecasts turned out."""

    def __init__(
        self,
        forecaster: Forecaster,
        intervals: Intervals | None = None,
        refresher: Refresher | None = None,
        trained_until: int = 0,
        shape: tuple[int, int] | None = None,
    ) -> None:
        self._forecaster, self._refresher, self._shape = forecaster, refresher, shape
        self._intervals = copy.deepcopy(intervals) or Intervals()
        self._learnt_until = trained_until
        self._pending: dict[tuple[int, int], Floats] = {}  # by first hour and slots seen
        self._issued_with: dict[int, Intervals] = {}  # by first hour

    def issue(self, history: History, horizons: int) -> Prediction:
        """With `history.running`, the slots of the running hour are taken into account."""
        if not 1 <= horizons <= MAX_HORIZON:
            raise NowcastError(f"Forecasts reach 1 to {MAX_HORIZON} hours ahead, not {horizons}.")
        if self._shape not in (None, history.shape):
            raise NowcastError(
                f"The model was trained on {self._shape} cells, not {history.shape}; retrain it."
            )
        self._catch_up(history)
        history = history.recent()
        if self._refresher and history.running is not None and self._refresher.suits(history):
            seen, value = len(history.running), self._refreshed(self._refresher, history, horizons)
        else:
            seen, value = 0, forecast(self._forecaster, history, horizons)
        earlier = self._pending.get((history.end, seen), value)
        self._pending[history.end, seen] = np.concatenate([value, earlier[horizons:]])
        self._issued_with[history.end] = self._intervals.snapshot()
        prediction = self._intervals.around(value, seen)
        samples = None if seen else self._forecaster.sample(history, DRAWS)
        if samples is None:
            return prediction
        draws = filled((samples - samples.mean(axis=0)) / (_HALF_WIDTH * samples.std(axis=0) + 1e-12))
        return replace(prediction, draws=[draws, *prediction.draws[1:]])

    def _refreshed(self, refresher: Refresher, history: History, horizons: int) -> Floats:
        if (history.end, 0) not in self._pending:
            self._pending[history.end, 0] = forecast(self._forecaster, history, 1)
        grid, slots = refresher.complete(history, self._pending[history.end, 0][0])
        if horizons == 1:
            return grid[None]
        later = forecast(self._forecaster, history.followed_by(grid, slots), horizons - 1)
        return np.concatenate([grid[None], later])

    def _catch_up(self, history: History) -> None:
        """Learn from the hours that have closed. A new issuer first forecasts the last few of them."""
        is_new = not self._pending
        first = max(self._learnt_until, history.end - _WARM_UP_HOURS, history.start + 1)
        for hour in range(first, history.end):
            if is_new:
                self._pending[hour, 0] = forecast(self._forecaster, history.until(hour).recent(), 1)
            truth = history.values[hour - history.start]
            self._intervals.learn(
                [
                    Outcome(hour - start + 1, seen, value[hour - start], truth, self._issued_with.get(start))
                    for (start, seen), value in self._pending.items()
                    if start <= hour < start + len(value) and (start == hour or not seen)
                ]
            )
        self._learnt_until = max(self._learnt_until, history.end)
        self._pending = {
            (start, seen): value
            for (start, seen), value in self._pending.items()
            if start <= history.end < start + len(value)
        }
        self._issued_with = {
            start: one for start, one in self._issued_with.items() if (start, 0) in self._pending
        }
