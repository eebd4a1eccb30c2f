"""80% intervals: set on the validation hours, then kept honest by every hour that closes.

A bound is a multiple of the cell's own recent error. The multiples follow their miss rates, as in
adaptive conformal inference (Gibbs and Candes 2021).
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nowcast.arrays import Floats
from nowcast.models.prediction import QUANTILES, Prediction
from nowcast.models.profile import filled, mean_seen
from nowcast.models.protocol import MAX_HORIZON

DRAWS = 72
_MAX_SLOTS = 60
_FIRST_NOISE = 0.15
_NOISE_RATE, _BOUND_RATE = 0.04, 0.2
_OWN_NOISE = 0.8  # the rest is the city's
_SPIKE = 6  # times the usual error; a larger one says little about the next hour
_EMPTY = np.zeros((0, 0), np.float32)


class Outcome(NamedTuple):
    """One grid of a forecast, and what came to pass."""

    horizon: int
    slots_seen: int
    value: Floats
    truth: Floats
    issued_with: "Intervals | None" = None

    @property
    def row(self) -> int:
        return _row(self.horizon, self.slots_seen)


def _row(horizon: int, slots_seen: int) -> int:
    """The running hour has bounds for each count of slots; later hours, for each horizon."""
    return MAX_HORIZON + slots_seen if horizon == 1 and slots_seen else horizon - 1


def _first_bounds() -> Floats:
    growth = np.append(np.sqrt(np.arange(1, MAX_HORIZON + 1)).clip(max=2.5), np.ones(_MAX_SLOTS))
    return np.outer(growth, [-1.6, 1.6])


@dataclass
class Intervals:
    bounds: Floats = field(default_factory=_first_bounds)  # (rows, 2)
    noise: Floats = field(default_factory=lambda: np.zeros(0, np.float32))  # (cells,): mean relative error
    level: Floats = field(default_factory=lambda: np.zeros(1, np.float32))  # the city's typical value of late
    # (draws, cells): the latest errors in half widths, at horizon 1 and further out.
    near_errors: Floats = field(default_factory=_EMPTY.copy)
    far_errors: Floats = field(default_factory=_EMPTY.copy)

    @classmethod
    def fit(cls, outcomes: list[Outcome]) -> "Intervals":
        next_hour = [one for one in outcomes if one.row == 0]
        intervals = cls(level=np.array([_typical(np.array([one.truth for one in next_hour]))], np.float32))
        errors = abs(np.array([intervals._relative_error(one) for one in next_hour]))
        intervals.noise = mean_seen(errors)
        intervals.noise = mean_seen(np.minimum(errors, _SPIKE * intervals._cell_noise()))
        pooled: dict[int, list[Floats]] = {}
        for one in outcomes:
            standard = intervals._relative_error(one) / intervals._cell_noise()
            pooled.setdefault(one.row, []).append(standard[np.isfinite(standard)])
        measured = {row: np.concatenate(parts) for row, parts in pooled.items() if sum(map(len, parts))}
        for row in measured:
            # Long horizons are tried from few origins, so each borrows from the ones beside it.
            reach = row // 2 if row < MAX_HORIZON else 0
            rows = [
                other
                for other in measured
                if abs(other - row) <= reach and (other < MAX_HORIZON or not reach)
            ]
            below, above = np.quantile(np.concatenate([measured[other] for other in rows]), QUANTILES)
            intervals.bounds[row] = min(below, -0.1), max(above, 0.1)
        for row in range(1, MAX_HORIZON):
            if row not in measured or np.ptp(intervals.bounds[row]) < np.ptp(intervals.bounds[0]):
                intervals.bounds[row] = intervals.bounds[row - 1]
        far = [one for one in outcomes if one.horizon > 1]
        intervals._remember(next_hour + far[:: len(far) // DRAWS + 1])
        return intervals

    def around(self, value: Floats, slots_seen: int = 0) -> Prediction:
        """`value` is (horizons, rows, cols)."""
        horizons = range(1, len(value) + 1)
        bounds = [self._bounds(grid, _row(h, slots_seen)) for h, grid in zip(horizons, value, strict=True)]
        lower, upper = np.stack(bounds, axis=1).reshape(2, *value.shape)
        draws = [self.near_errors if horizon == 1 else self.far_errors for horizon in horizons]
        return Prediction(value, lower, upper, draws)

    def snapshot(self) -> "Intervals":
        """The bounds as they are now, to judge a forecast by when its hour closes."""
        return Intervals(self.bounds.copy(), self.noise, self.level)

    def learn(self, outcomes: list[Outcome]) -> None:
        """From the forecasts that were made of one hour."""
        if outcomes and (outcomes[0].truth > 0).any():
            rate = _NOISE_RATE if self.level.any() else 1
            self.level = self.level + rate * (_typical(outcomes[0].truth) - self.level)
        for one in outcomes:
            lower, upper = (one.issued_with or self)._bounds(one.value, one.row)
            truth, counts = one.truth.ravel(), np.isfinite(self._relative_error(one))
            if counts.any():
                misses = np.array([(truth < lower)[counts].mean(), (truth > upper)[counts].mean()])
                rate = _BOUND_RATE / one.horizon**0.25  # late news, taken too fast, would make it swing
                step = rate * np.ptp(self.bounds[one.row]) * (misses - QUANTILES[0])
                self.bounds[one.row] = np.maximum(abs(self.bounds[one.row]) + step, 0.1) * [-1, 1]
        far = [one for one in outcomes if one.horizon > 1]
        next_hour = [one for one in outcomes if one.row == 0]
        self._remember(next_hour + far[len(far) // 2 :][:1])
        for one in next_hour:
            error = np.minimum(abs(self._relative_error(one)), _SPIKE * self._cell_noise())
            noise = filled(self.noise, error) if len(self.noise) else error
            self.noise = noise + _NOISE_RATE * filled(error - noise)

    def _cell_noise(self) -> Floats:
        known = self.noise[np.isfinite(self.noise)]
        if not len(known):
            return np.array(_FIRST_NOISE, np.float32)
        city = known.mean() + np.float32(1e-6)
        return np.asarray(_OWN_NOISE * filled(self.noise, city) + (1 - _OWN_NOISE) * city)

    def _bounds(self, value: Floats, row: int) -> Floats:
        """(2, cells)"""
        spread = self._size(value) * self._cell_noise()
        return np.asarray(value.ravel() + self.bounds[row, :, None] * spread, np.float32).clip(min=0)

    def _remember(self, outcomes: Iterable[Outcome]) -> None:
        near, far = list(self.near_errors), list(self.far_errors)
        for one in outcomes:
            lower, upper = self._bounds(one.value, one.row)
            error = (one.truth - one.value).ravel() / ((upper - lower) / 2 + np.float32(1e-12))
            if np.isfinite(error).any():
                (near if one.horizon == 1 else far).append(filled(error))
        self.near_errors, self.far_errors = (np.array(one[-DRAWS:], np.float32) for one in (near, far))

    def _size(self, value: Floats) -> Floats:
        """Errors grow more slowly than the value: between a count's square root and proportion."""
        typical = np.maximum(_typical(value), self.level)  # against an empty night, any error would be vast
        return np.asarray((value.ravel() + 0.05 * typical) ** 0.75 * typical**0.25)

    def _relative_error(self, outcome: Outcome) -> Floats:
        """(cells,). NaN too where nothing was expected and nothing happened, which tests no interval."""
        value, truth = outcome.value.ravel(), outcome.truth.ravel()
        return np.where((value == 0) & (truth == 0), np.nan, (truth - value) / self._size(value))


def _typical(values: Floats) -> float:
    busy = values[values > 0]
    return float(busy.mean()) if len(busy) else 1e-6
