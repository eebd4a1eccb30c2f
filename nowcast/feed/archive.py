"""Derived frames, kept on this machine so that a week of them is read in milliseconds.

Each is kept under the version of the counts that it came from, and derived again when that has changed.
"""

import hashlib
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from importlib import metadata
from itertools import groupby

import numpy as np
import orjson

from nowcast.arrays import Floats, Ints, Mask
from nowcast.feed.versions import Versions
from nowcast.frames.derive import Frames
from nowcast.frames.grids import Frame
from nowcast.hours import WEEK_HOURS
from nowcast.models.history import SLOT_LOOKBACK_HOURS

Cells = Ints | slice
_Row = tuple[bytes, bytes, bytes]
_TABLE = "CREATE TABLE IF NOT EXISTS frames (hour INTEGER PRIMARY KEY, version, note, hidden, grid)"


@dataclass(frozen=True)
class Note:
    """What is said of a frame as a whole."""

    revision: int
    minutes: int
    flags: Sequence[str]


class Archive:
    """Safe to share between threads and processes."""

    def __init__(self, frames: Frames) -> None:
        self._frames, self.versions = frames, Versions(frames)
        city = frames.city
        settings = city.store, city.grid, city.signalling, city.timezone, city.country
        meaning = metadata.version("nowcast"), frames.basis, frames.flags, *settings
        self._settings = hashlib.sha256(repr(meaning).encode()).hexdigest()[:16]
        self._lock = threading.Lock()
        self._database = sqlite3.connect(city.folder / "frames-cache.sqlite", 30, check_same_thread=False)
        self._database.executescript(
            f"PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {_TABLE}"
        )

    def read(self, hours: Sequence[int], cells: Cells = slice(None)) -> tuple[Floats, Mask, list[Note]]:
        """Values and hidden marks, each (hours, cells), and a note per hour."""
        width = len(np.arange(self._frames.city.grid.cells)[cells])
        values, hidden = np.full((len(hours), width), np.nan, np.float32), np.zeros((len(hours), width), bool)
        notes = [Note(0, 60, (*self._frames.flags, "missing"))] * len(hours)
        versions = self._current(hours)
        for index, hour in enumerate(hours):
            if hour in versions:
                note, marks, grid = self._row(hour, versions[hour])
                values[index] = np.frombuffer(grid, np.float32)[cells]
                hidden[index], notes[index] = np.frombuffer(marks, bool)[cells], Note(*orjson.loads(note))
        return values, hidden, notes

    def frames(self, hours: range) -> Iterator[Frame]:
        """Each has only its last slot."""
        shape, unit = self._frames.city.grid.shape, self._frames.unit
        for hour, values, hidden, note in zip(hours, *self.read(hours), strict=True):
            grids = values.reshape(1, *shape), hidden.reshape(shape)
            yield Frame(hour, *grids, unit, note.revision, note.minutes, tuple(note.flags))

    def fill(self, hours: range) -> Iterator[range]:
        """Forget what is older than `hours`, and derive those a week at a time, newest first."""
        with self._lock, self._database:
            self._database.execute("DELETE FROM frames WHERE hour < ?", [hours.start])
        for stop in range(hours.stop, hours.start, -WEEK_HOURS):
            week = range(max(stop - WEEK_HOURS, hours.start), stop)
            self._current(week)
            yield week

    def _current(self, hours: Sequence[int]) -> dict[int, str]:
        """Bring the stored ones of `hours` up to date, and return their versions."""
        # Versions are taken before the counts are read, so a write in between only costs a second derivation.
        versions = {hour: self._settings + version for hour, version in self.versions.of(hours).items()}
        with self._lock:
            query = "SELECT hour, version FROM frames WHERE hour IN (SELECT value FROM json_each(?))"
            kept = dict(self._database.execute(query, [orjson.dumps(list(versions)).decode()]))
        outdated = sorted(hour for hour, version in versions.items() if kept.get(hour) != version)
        for _, run in groupby(enumerate(outdated), lambda pair: pair[1] - pair[0]):
            consecutive = [hour for _, hour in run]
            for frame in self._frames.span(range(consecutive[0], consecutive[-1] + 1)):
                self._keep(frame, versions[frame.hour])
        return versions

    def _row(self, hour: int, version: str) -> _Row:
        with self._lock:
            query = "SELECT note, hidden, grid FROM frames WHERE hour = ? AND version = ?"
            row: _Row | None = self._database.execute(query, [hour, version]).fetchone()
        return row or self._keep(self._frames.read(hour), version)  # another process has replaced it

    def _keep(self, frame: Frame, version: str) -> _Row:
        note = orjson.dumps(astuple(Note(frame.revision, frame.minutes, frame.flags)))
        row = note, frame.hidden.tobytes(), frame.values.astype(np.float32).tobytes()
        with self._lock, self._database:
            self._database.execute("REPLACE INTO frames VALUES (?, ?, ?, ?, ?)", [frame.hour, version, *row])
        return row


class ArchivedFrames(Frames):
    """For loading a model's history quickly: only the hours whose slots a model reads come from `frames`."""

    def __init__(self, frames: Frames, archive: Archive) -> None:
        super().__init__(frames.city, frames.store)
        self.calibration, self.unit, self.flags = frames.calibration, frames.unit, frames.flags
        self._frames, self._archive = frames, archive

    def span(self, hours: range) -> Iterator[Frame]:
        derived = hours[-SLOT_LOOKBACK_HOURS:] if self.city.signalling.slot_minutes < 60 else hours[:0]
        yield from self._archive.frames(hours[: len(hours) - len(derived)])
        yield from self._frames.span(derived)
