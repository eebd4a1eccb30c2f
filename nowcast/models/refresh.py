"""The running hour, forecast again as its slots arrive: what is in, plus a linear forecast of the rest."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nowcast.arrays import Floats
from nowcast.models.encoder import typical_value
from nowcast.models.history import History
from nowcast.models.neighbourhood import Surroundings, footprint
from nowcast.models.profile import filled, likeness, weighted_mean
from nowcast.models.regression import fit_slopes
from nowcast.models.slots import (
    USUAL_SLOT_DAYS,
    closing_rates,
    has_slots,
    progress,
    rates_between,
    slot_shares,
)

_MAX_CELL_HOURS = 300_000
_RIDGE = 1.5


@dataclass(frozen=True)
class Refresher:
    shares: Floats  # see `slot_shares`
    offset: Floats  # (1,)
    slopes: Floats  # (early slots, inputs)

    @classmethod
    def fit(cls, history: History, forecasts: Mapping[int, Floats]) -> "Refresher | None":
        """`forecasts` are a model's grids for hours that it was not trained on. None without slots."""
        if history.slots is None:
            return None
        hours = [hour for hour in forecasts if hour >= history.end - len(history.slots)]
        hours = hours[-max(_MAX_CELL_HOURS // history.values[0].size, 24) :]
        offset = np.array([0.05 * typical_value(history.recent().values)], np.float32)
        blank = cls(slot_shares(history), offset, np.zeros(0))
        rest = blank._log(closing_rates(history, np.array(hours, int), blank.shares))
        base = blank._log(np.array([forecasts[hour].ravel() for hour in hours]))
        known = np.isfinite(rest.sum(axis=1) + base)
        if not known.any():
            return None
        slopes = []
        for seen in range(1, len(blank.shares) + 1):
            inputs = np.stack([blank._inputs(history.until(hour, seen), forecasts[hour]) for hour in hours])
            prior = 0.3 * (np.arange(inputs.shape[-1]) < 2)
            ridge = _RIDGE / len(hours)
            slopes.append(fit_slopes(inputs[known], base[known], rest[:, seen - 1][known], prior, ridge))
        return cls(blank.shares, offset, np.stack(slopes))

    def suits(self, history: History) -> bool:
        running = history.running
        return (
            running is not None and has_slots(history, self.shares) and 0 < len(running) <= len(self.shares)
        )

    def complete(self, history: History, forecast: Floats) -> tuple[Floats, Floats]:
        """The running hour's grid and its early slots. A cell with no slots keeps its `forecast`."""
        assert history.running is not None
        seen, count = len(history.running), len(self.shares) + 1
        score = self._log(forecast.ravel()) + self._inputs(history, forecast) @ self.slopes[seen - 1]
        rate = (np.exp(score) - self.offset).clip(min=0)
        so_far = progress(history.running.reshape(seen, -1), self.shares)[-1]
        later = so_far + rate * np.arange(1, count - seen + 1)[:, None] / count
        to_slots = self.shares[seen:] * count / np.arange(seen + 1, count)
        slots = np.concatenate(
            [history.running, (later[:-1] * to_slots[:, None]).reshape(-1, *history.shape)]
        )
        # A cell that has only just begun to report has no forecast to lean on.
        grid = filled(filled(later[-1], forecast.ravel()), so_far * count / seen).reshape(history.shape)
        return grid.astype(np.float32), slots.astype(np.float32)

    def _log(self, values: Floats) -> Floats:
        return np.asarray(np.log(values + self.offset))

    def _inputs(self, history: History, forecast: Floats) -> Floats:
        """(cells, inputs). Each rate is taken as what it would imply for the rest of an ordinary hour."""
        assert history.running is not None
        seen, count = len(history.running), len(self.shares) + 1
        days = history.calendar.days_before(np.array(history.end), USUAL_SLOT_DAYS)
        hours = np.append(history.end, days)
        slots = np.concatenate([history.running.reshape(1, seen, -1), history.slots_at(days)[:, :seen]])
        totals = progress(slots, self.shares)
        rates = rates_between(totals, count)
        rates = np.concatenate([closing_rates(history, hours - 1, self.shares)[:, -1:], rates], axis=1)
        mean = totals[:, -1] * count / seen
        levels = [rates[:, -1], mean, rates[:, -2], np.median(rates[:, -3:], axis=1), history.at(hours - 1)]
        logs, base = self._log(np.stack(levels, axis=1)), self._log(forecast.ravel())

        rest = self._log(closing_rates(history, days, self.shares)[:, seen - 1])
        weights = likeness(history.calendar, np.array(history.end), days)
        ramps = filled(weighted_mean(rest[:, None] - logs[1:], weights))
        around = Surroundings(np.exp(base), history.shape)
        city_ramps = around.city(ramps)
        surprise = filled(logs[0] - base + city_ramps)
        near = around.near(surprise[:2], footprint(2, "diamond"))
        shared = [*around.city(surprise[:2]), *city_ramps[:2], np.array([0.1])]
        columns = np.broadcast_arrays(*surprise, *(ramps - city_ramps)[:2], *near, abs(surprise[0]), *shared)
        return np.stack(columns, axis=-1).astype(np.float32)
