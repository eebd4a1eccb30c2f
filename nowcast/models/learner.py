"""What the networks and the trees share: a rule for the next hour, iterated over the whole grid."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from nowcast.arrays import Floats, Ints, Mask
from nowcast.models.circumstances import Circumstances
from nowcast.models.departures import Departures
from nowcast.models.encoder import Encoder
from nowcast.models.history import History
from nowcast.models.lessons import Lessons, Table
from nowcast.models.levels import Levels
from nowcast.models.parts import TIME, WEATHER, Part
from nowcast.models.protocol import Forecaster
from nowcast.models.settings import Settings
from nowcast.models.storage import load_arrays, save_arrays

_LEARNT_HORIZONS = 2  # further out, a served model's linear stage goes on alone
_AMPLE_HOURS = 300


class Learner(Forecaster, ABC):
    """Learns what to add to its encoder's base score."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.encoder: Encoder = Levels(settings) if settings.paper else Departures(settings)
        self._circumstances = Circumstances({})
        self._lessons: Lessons | None = None  # between `fit` and `refit`

    @abstractmethod
    def _learn(self, training: Lessons, validation: Lessons, cells: int, previous: Forecaster | None) -> None:
        """Train until the validation lessons stop improving."""

    @abstractmethod
    def _relearn(self, lessons: Lessons) -> None:
        """Train on these too, for as long as `_learn` found useful."""

    @abstractmethod
    def _addition(self, table: Table, grid: tuple[int, int]) -> Floats:
        """(cells,)"""

    @abstractmethod
    def _opened(self, part: Part, table: Table, grid: tuple[int, int], cells: Ints) -> Part:
        """`part` with the learnt function in it."""

    def fit(self, history: History, validation_hours: int, previous: Forecaster | None = None) -> None:
        split = history.end - validation_hours
        self._circumstances = Circumstances.of(history.until(split))
        self._lessons = self.encoder.fit(history, split)
        training, validation = self._in_context(self._lessons, history).split(split)
        self._learn(training, validation, history.values[0].size, previous)

    def refit(self, history: History) -> None:
        assert self._lessons is not None
        lessons, self._lessons = self.encoder.refit(self._lessons, history), None
        self._relearn(self._in_context(lessons, history))

    def predict(self, history: History, horizons: int) -> Floats:
        return iterate(self.encoder, self.next_hour, history, horizons)

    def next_hour(self, table: Table, history: History) -> Floats:
        """(cells,), from an encoder's table."""
        return self.encoder.link(table.base + self._addition(self._extended(table, history), history.shape))

    def parts(self, history: History, cells: Ints) -> list[Part]:
        return [self.part(self.encoder.table(history), history, cells)]

    def part(self, table: Table, history: History, cells: Ints) -> Part:
        table = self._extended(table, history)
        names, categories = table.columns.names, table.columns.categories
        part = Part("", 1.0, names, categories, table.inputs[cells], self.encoder.slopes(), self.encoder.link)
        part = self._opened(part, table, history.shape, cells)
        return replace(part, slopes=np.pad(part.slopes, (0, len(part.names) - len(part.slopes))))

    def save(self, folder: Path) -> None:
        save_arrays(folder, "encoder", self.encoder.learnt)
        save_arrays(folder, "circumstances", self._circumstances.learnt)

    def load(self, folder: Path) -> None:
        self.encoder.learnt = load_arrays(folder, "encoder")
        self._circumstances = Circumstances(load_arrays(folder, "circumstances"))

    def _extended(self, table: Table, history: History) -> Table:
        if not self.settings.context:
            return table
        hour, cells = np.array([history.end]), np.arange(len(table.base))
        return Table(
            *self._circumstances.extend(table.columns, table.inputs, history, hour, cells), table.base
        )

    def _in_context(self, lessons: Lessons, history: History) -> Lessons:
        if not self.settings.context:
            return lessons
        hours = lessons.hour[:, None, None]
        columns, inputs = self._circumstances.extend(
            lessons.columns, lessons.inputs, history, hours, lessons.cell
        )
        return replace(lessons, columns=columns, inputs=inputs)


def iterate(
    encoder: Encoder, rule: Callable[[Table, History], Floats], history: History, horizons: int
) -> Floats:
    """Each hour's grid becomes the state from which the next is forecast."""
    grids: list[Floats] = []
    while len(grids) < horizons:
        if grids:
            history = history.followed_by(grids[-1])
        rest = encoder.coast(history, horizons - len(grids)) if len(grids) == _LEARNT_HORIZONS else None
        grids.extend([rule(encoder.table(history), history).reshape(history.shape)] if rest is None else rest)
    return np.stack(grids)


def scarcity(lessons: Lessons) -> float:
    """1 for a short history, falling towards 0. A few hours are easily learnt by heart."""
    return math.pow(min(1.0, _AMPLE_HOURS / len(np.unique(lessons.hour))), 1.5)


def is_citywide(lessons: Lessons) -> Mask:
    """The columns that are the same for all cells, and so tell which hour a lesson is from."""
    tells_hour = np.isin(lessons.columns.categories, (TIME, WEATHER))
    names = np.array(lessons.columns.names)
    return np.asarray((tells_hour & ~np.char.startswith(names, "event")) | np.char.startswith(names, "city_"))


def typical_error(lessons: Lessons) -> float:
    """Of the base score, on the cells that matter."""
    base, truth = lessons.base[lessons.is_known], lessons.truth[lessons.is_known]
    return max(float(np.average(abs(truth - base), weights=np.exp(base))), 1e-4)
