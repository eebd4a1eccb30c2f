"""What the networks and the trees share: a rule for the next hour, iterated over the whole grid."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from nowcast.arrays import Floats, Ints
from nowcast.models.circumstances import Circumstances
from nowcast.models.departures import Departures
from nowcast.models.encoder import Encoder
from nowcast.models.history import History
from nowcast.models.lessons import Lessons, Table
from nowcast.models.levels import Levels
from nowcast.models.parts import Part
from nowcast.models.protocol import Forecaster
from nowcast.models.settings import Settings
from nowcast.models.storage import load_arrays, load_json, save_arrays, save_json

_LEARNT_HORIZONS = 2  # further out, a served model's linear stage goes on alone
_BACKGROUND_ROWS = 256


class Learner(Forecaster, ABC):
    """Learns what to add to its encoder's base score."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.encoder = _encoder_for(settings)
        self._circumstances = Circumstances({})
        self._lessons: Lessons | None = None  # between `fit` and `refit`
        self._background: Floats = np.zeros((0, 0), np.float32)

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
    def _opened(self, part: Part) -> Part:
        """`part` with the learnt function in it."""

    def fit(self, history: History, validation_hours: int, previous: Forecaster | None = None) -> None:
        split = history.end - validation_hours
        self._circumstances = Circumstances.of(history.until(split))
        self._lessons = self.encoder.fit(history, split)
        training, validation = self._in_context(self._lessons, history).split(split)
        self._learn(self._to_learn(training), validation, history.values[0].size, previous)

    def refit(self, history: History) -> None:
        assert self._lessons is not None
        lessons, self._lessons = self._in_context(self.encoder.refit(self._lessons, history), history), None
        self._relearn(self._to_learn(lessons))
        random = np.random.default_rng(0)
        some = lessons.where(random.permutation(len(lessons.hour))[:_BACKGROUND_ROWS])
        rows = self._rows(some.inputs, some.cell)[some.is_known]
        self._background = rows[random.permutation(len(rows))[:_BACKGROUND_ROWS]]

    def predict(self, history: History, horizons: int) -> Floats:
        return iterate(self.encoder, self.next_hour, history, horizons)

    def next_hour(self, table: Table, history: History) -> Floats:
        """(cells,), from an encoder's table."""
        return self.encoder.link(table.base + self._addition(self._extended(table, history), history.shape))

    def parts(self, history: History) -> list[Part]:
        return [self.part(self.encoder.table(history), history)]

    def part(self, table: Table, history: History) -> Part:
        table = self._extended(table, history)
        rows = self._grid_rows(table, history.shape).reshape(len(table.base), -1)
        slopes = np.pad(self.encoder.slopes(), (0, rows.shape[1] - len(self.encoder.slopes())))
        names, categories = table.columns.names, table.columns.categories
        return self._opened(Part(names, categories, rows, self._background, slopes, self.encoder.link))

    def save(self, folder: Path) -> None:
        save_json(folder, "learner", {"settings": asdict(self.settings), "inputs": self.encoder.inputs})
        save_arrays(folder, "background", {"rows": self._background})
        save_arrays(folder, "encoder", self.encoder.learnt)
        save_arrays(folder, "circumstances", self._circumstances.learnt)

    def load(self, folder: Path) -> None:
        """With the settings and inputs that it was trained with, whatever its family's are by now."""
        saved = load_json(folder, "learner")
        self.settings = Settings(**saved["settings"] | {"head": tuple(saved["settings"]["head"])})
        self.encoder = _encoder_for(self.settings)
        self.encoder.inputs, self.encoder.learnt = saved["inputs"], load_arrays(folder, "encoder")
        self._circumstances = Circumstances(load_arrays(folder, "circumstances"))
        self._background = load_arrays(folder, "background")["rows"]

    def _rows(self, inputs: Floats, cells: Ints) -> Floats:
        """From tiles of inputs to all that the learnt function reads of each cell."""
        return inputs

    def _grid_rows(self, table: Table, grid: tuple[int, int]) -> Floats:
        """The whole grid as one tile."""
        inputs = np.ascontiguousarray(table.inputs).reshape(1, *grid, -1)
        return self._rows(inputs, np.arange(len(table.base)).reshape(1, *grid))

    def _to_learn(self, lessons: Lessons) -> Lessons:
        return lessons if self.settings.paper else lessons.localised()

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


def _encoder_for(settings: Settings) -> Encoder:
    return Levels(settings) if settings.paper else Departures(settings)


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
