"""The papers' inputs: the last frames themselves, scaled."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nowcast.arrays import Floats
from nowcast.hours import DAY_HOURS, WEEK_HOURS
from nowcast.models.encoder import Encoder, typical_value
from nowcast.models.history import History
from nowcast.models.lessons import Columns, Lessons, Table, collect
from nowcast.models.neighbourhood import neighbour_cells
from nowcast.models.parts import HISTORY, NEIGHBOURS
from nowcast.models.profile import filled, last_seen, mean_seen

_MAX_STEPS = 12


def autocorrelation(series: Floats, lags: int) -> Floats:
    """(lags,) from lag 1: the mean over the cells of (hours, cells) that vary."""
    centred = filled(series - mean_seen(series))
    variance = (centred**2).sum(axis=0)
    centred = centred[:, variance > 0] / np.sqrt(variance[variance > 0])
    sums = [(centred[lag:] * centred[:-lag]).sum() for lag in range(1, lags + 1)]
    return np.asarray(np.array(sums) / max(centred.shape[1], 1))


def significant_lags(series: Floats) -> int:
    """How many lags lead the autocorrelation's first fall into its 95% band (Bartlett's formula)."""
    correlation = autocorrelation(series, _MAX_STEPS)
    band = 1.96 * np.sqrt((1 + 2 * (np.cumsum(correlation**2) - correlation**2)) / len(series))
    return max(int(np.cumprod(correlation > band).sum()), 1)


class Levels(Encoder):
    def fit(self, history: History, split: int) -> Lessons:
        series = history.until(split).values.reshape(split - history.start, -1)
        middle, scale = np.zeros(1), np.array([typical_value(series)])
        if self.settings.district > 1:
            low, high = filled(np.fmin.reduce(series)), filled(np.fmax.reduce(series))
            middle, scale = (high + low) / 2, np.maximum((high - low) / 2, 1e-3 * scale)
            gapless = pd.DataFrame(series).interpolate(limit_area="inside").to_numpy(np.float32)
            values = np.concatenate([gapless.reshape(-1, *history.shape), history.values[len(series) :]])
            history = replace(history, values=values)
        steps = self.settings.steps or significant_lags(series[-WEEK_HOURS:])
        learnt = {"middle": middle, "scale": scale, "steps": np.array([steps])}
        self.learnt = {name: array.astype(np.float32) for name, array in learnt.items()}
        return collect(history, split, self._table, self._scaled, self.settings.district)

    def table(self, history: History) -> Table:
        return self._table(history, history.end)

    def link(self, score: Floats) -> Floats:
        return np.asarray(score * self.learnt["scale"] + self.learnt["middle"]).clip(min=0)

    def _scaled(self, values: Floats) -> Floats:
        return (values - self.learnt["middle"]) / self.learnt["scale"]

    def _table(self, history: History, hour: int) -> Table:
        lags = np.arange(int(self.learnt["steps"][0]), 0, -1)
        latest = last_seen(history.until(hour).values[-WEEK_HOURS:]).ravel()
        frames = filled(history.at(hour - lags), latest)
        cells = neighbour_cells(history.shape, self.settings.radius, self.settings.neighbourhood)
        channels = {"value": (HISTORY, frames)}
        channels |= {f"neighbour_{n}": (NEIGHBOURS, frames[:, cells[:, n]]) for n in range(1, cells.shape[1])}
        if self.settings.day_before:
            channels["day_before_next"] = HISTORY, filled(history.at(hour - lags + 1 - DAY_HOURS), frames)
        names = [f"{name}_{lag}h" for lag in lags for name in channels]
        categories = [category for category, _ in channels.values()] * len(lags)
        values = self._scaled(np.stack([series for _, series in channels.values()], axis=1))
        columns = Columns(names, categories, len(lags), len(channels))
        return Table.of(columns, list(values.reshape(len(names), -1)), (latest * 0).astype(np.float32))
