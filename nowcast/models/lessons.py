"""Inputs as tables: one hour's for a forecast, and many hours' with their outcomes for training."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nowcast.arrays import Floats, Ints, Mask
from nowcast.errors import NowcastError
from nowcast.hours import WEEK_HOURS
from nowcast.models.history import History
from nowcast.models.parts import TIME, WEATHER

# These bound the time and the memory of training, whatever the size of the city.
_MAX_CELL_HOURS_READ = 5_000_000
_MAX_CELL_HOURS_KEPT = 600_000
_TILE = 12
_AMPLE_HOURS = 300


class Columns(NamedTuple):
    """The first `steps * channels` columns are a sequence, oldest step first."""

    names: list[str]
    categories: list[str]
    steps: int = 0
    channels: int = 0

    @property
    def is_event(self) -> Mask:
        return np.char.startswith(self.names, "event")

    @property
    def is_citywide(self) -> Mask:
        """The columns that are the same for all cells, and so tell which hour a row is from."""
        tells_hour = np.isin(self.categories, (TIME, WEATHER)) & ~self.is_event
        return np.asarray(tells_hour | np.char.startswith(self.names, "city_"))

    def followed_by(self, names: list[str], categories: list[str]) -> "Columns":
        return self._replace(names=self.names + names, categories=self.categories + categories)


@dataclass(frozen=True)
class Table:
    columns: Columns
    inputs: Floats  # (cells, columns), never NaN
    base: Floats  # (cells,): the score that a learner adds to; NaN where there can be no forecast

    @classmethod
    def of(cls, columns: Columns, values: Sequence[Floats], base: Floats) -> "Table":
        inputs = np.empty((len(values), len(base)), np.float32)
        for column, one in zip(inputs, values, strict=True):
            column[:] = one
        inputs[np.isnan(inputs)] = 0
        return cls(columns, inputs.T, base)


@dataclass(frozen=True)
class Lessons:
    """Tiles of the grid, each from one hour, in time order. Arrays are (tiles, rows, cols)."""

    columns: Columns
    inputs: Floats  # with one more axis, for the columns
    base: Floats
    truth: Floats  # as a score; NaN where there is nothing to learn
    cell: Ints
    hour: Ints  # (tiles,)

    @property
    def is_known(self) -> Mask:
        return np.isfinite(self.truth)

    @property
    def scarcity(self) -> float:
        """1 for a short history, falling towards 0. A few hours are easily learnt by heart."""
        return math.pow(min(1.0, _AMPLE_HOURS / len(np.unique(self.hour))), 1.5)

    @property
    def typical_error(self) -> float:
        """Of the base score, on the cells that matter."""
        base, truth = self.base[self.is_known], self.truth[self.is_known]
        return max(float(np.average(abs(truth - base), weights=np.exp(base))), 1e-4)

    def localised(self) -> "Lessons":
        """Without the whole city's error in each hour, where hours are too scarce to show what causes it."""
        hour, weights = self.hour - self.hour[0], np.exp(self.base) * self.is_known
        errors = (weights * np.nan_to_num(self.truth - self.base)).sum(axis=(1, 2))
        citywide = np.bincount(hour, errors)[hour] / np.bincount(hour, weights.sum(axis=(1, 2)))[hour]
        return replace(self, truth=self.truth - (self.scarcity * citywide).astype(np.float32)[:, None, None])

    def where(self, tiles: Ints | slice) -> "Lessons":
        names = ("inputs", "base", "truth", "cell", "hour")
        return replace(self, **{name: getattr(self, name)[tiles] for name in names})

    def split(self, hour: int) -> tuple["Lessons", "Lessons"]:
        first = int(np.searchsorted(self.hour, hour))
        return self.where(slice(first)), self.where(slice(first, None))


def collect(
    history: History,
    split: int,
    table_of: Callable[[History, int], Table],
    score_of: Callable[[Floats], Floats],
    district: int = 1,
) -> Lessons:
    """The newest observed hours. No hour before `split` sees past it, and no later hour past itself."""
    tiles, random = _tiles(history.shape, district), np.random.default_rng(0)
    series = history.values.reshape(len(history), -1)
    observed = history.start + np.flatnonzero(np.isfinite(series).any(axis=1))
    affordable = max(_MAX_CELL_HOURS_READ // series.shape[1], 2 * WEEK_HOURS)
    hours = observed[1:][-min(affordable, _MAX_CELL_HOURS_KEPT // tiles[0].size) :]
    is_live = (series[: split - history.start] > 0).any(axis=0)
    is_live |= not is_live.any()  # in an empty city, there is only that to learn
    tiles_per_hour = _MAX_CELL_HOURS_KEPT // (len(hours) * tiles[0].size)
    parts = []
    for hour in hours.tolist():
        table = table_of(history.until(max(hour, split)), hour)
        truth = np.where(is_live & np.isfinite(table.base), score_of(history.at(hour)), np.nan)
        truth = np.append(truth, np.float32(np.nan))[tiles]
        usable = np.flatnonzero(np.isfinite(truth).any(axis=(1, 2)))
        chosen = random.permutation(usable)[:tiles_per_hour]
        cells, inside = tiles[chosen].clip(min=0), tiles[chosen] >= 0
        inputs, base = table.inputs[cells] * inside[..., None], np.nan_to_num(table.base[cells])
        parts.append((inputs, base, truth[chosen], cells, np.full(len(chosen), hour)))
    lessons = Lessons(table.columns, *map(np.concatenate, zip(*parts, strict=True)))
    if not (lessons.hour < split).any() or (split < history.end and not (lessons.hour >= split).any()):
        raise NowcastError("No cell has been observed for long enough to train on; ingest more first.")
    return lessons


def _tiles(grid: tuple[int, int], district: int) -> Ints:
    """(tiles, rows, cols) flat indexes that cover the grid, with -1 past its edge."""
    sides = [district if district > 1 else -(-length // -(-length // _TILE)) for length in grid]
    cells = np.arange(grid[0] * grid[1]).reshape(grid)
    cells = np.pad(cells, [(0, -grid[0] % sides[0]), (0, -grid[1] % sides[1])], constant_values=-1)
    blocks = cells.reshape(-1, sides[0], cells.shape[1] // sides[1], sides[1])
    return blocks.swapaxes(1, 2).reshape(-1, *sides)
