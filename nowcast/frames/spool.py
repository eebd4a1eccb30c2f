"""Records of any length and order, sorted into hours with bounded memory."""

import io
import itertools
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from nowcast.arrays import Ints
from nowcast.hours import DAY_HOURS, HOUR_MS, MINUTE_MS

GAP_HOURS = 6  # a stamp that is further than this from the others has to be borne out
_STALE_GAP_HOURS = 30 * DAY_HOURS
_MEMORY_BYTES = 256 * 2**20
_TELLING_ROWS = 20  # so many rows are not absent by chance


class Spool:
    """Tables by hour. Past a budget they go to a nameless file in `folder`, which ends with the process."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._held: dict[int, list[pl.DataFrame]] = defaultdict(list)
        self._spilled: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._held_bytes = 0.0
        self._reading = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def put(self, hour: int, table: pl.DataFrame) -> None:
        self._held[hour].append(table)
        self._held_bytes += table.estimated_size()
        if self._held_bytes > _MEMORY_BYTES:
            self._spill()

    def tables(self, hour: int) -> Iterator[pl.DataFrame]:
        """In the order in which they were put."""
        for start, size in self._spilled[hour]:
            with self._reading:
                self._file.seek(start)
                content = self._file.read(size)
            yield pl.read_ipc_stream(content)
        yield from self._held[hour]

    def _spill(self) -> None:
        for hour, tables in self._held.items():
            if tables:
                content = pl.concat(tables).write_ipc_stream(None, compression="lz4").getbuffer()
                self._spilled[hour].append((self._file.seek(0, io.SEEK_END), self._file.write(content)))
        self._held.clear()
        self._held_bytes = 0


class RecordSpool(Spool):
    """Good records by hour, and what their stamps say about where they begin and end."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.rows_by_minute: dict[int, Ints] = defaultdict(lambda: np.zeros(60, np.int64))

    def add(self, records: pl.DataFrame) -> None:
        for hour, table in by_hour(records).items():
            self.put(hour, table)
            self.rows_by_minute[hour] += np.bincount(
                (table["time"].to_numpy() - hour * HOUR_MS) // MINUTE_MS, minlength=60
            )

    @property
    def hours(self) -> list[int]:
        return sorted(self.rows_by_minute)

    def drop_strays(self) -> dict[int, int]:
        """Leave out the hours that `stray_hours` names, and return their rows."""
        rows = {hour: int(minutes.sum()) for hour, minutes in self.rows_by_minute.items()}
        return {hour: int(self.rows_by_minute.pop(hour).sum()) for hour in stray_hours(rows)}

    def end_minute(self, earlier: Ints | None = None) -> int:
        """Where in the last hour the records end: 60, unless the hour before shows that more were due.

        `earlier` stands in for that hour's rows by minute, where it is not among these.
        """
        last = self.hours[-1]
        return _covered_minutes(self.rows_by_minute[last], self.rows_by_minute.get(last - 1, earlier))

    def begins_mid_hour(self) -> bool:
        first = self.hours[0]
        usual = self.rows_by_minute.get(first + 1)
        return usual is not None and _covered_minutes(self.rows_by_minute[first][::-1], usual[::-1]) < 60


def by_hour(records: pl.DataFrame) -> dict[int, pl.DataFrame]:
    """Each hour's records, in the order that they had."""
    if records.is_empty():
        return {}
    hours = records["time"].to_numpy() // HOUR_MS
    first = int(hours.min())
    hours = (hours - first).astype(np.min_scalar_type(int(hours.max()) - first))  # small ones sort by radix
    if (hours[1:] < hours[:-1]).any():
        order = hours.argsort(kind="stable")
        records, hours = records.rechunk()[order], hours[order]
    starts = [0, *(np.flatnonzero(hours[1:] != hours[:-1]) + 1).tolist(), len(hours)]
    return {first + int(hours[start]): records[start:end] for start, end in itertools.pairwise(starts)}


def stray_hours(rows: Mapping[int, int]) -> list[int]:
    """The hours at either end that hold next to nothing, and lie far from the rest. `rows` is by hour."""
    hours = np.array(sorted(rows), np.int64)
    counts = np.array([rows[hour] for hour in hours], np.int64)
    strays: list[int] = []
    for gap in (GAP_HOURS, _STALE_GAP_HOURS):
        for start in np.flatnonzero(abs(np.diff(hours)) > gap)[::-1] + 1:
            outlying, rest = counts[start:].sum(), counts[:start]
            if not ((outlying == 1 and rest.sum() >= 5) or outlying * _TELLING_ROWS <= np.median(rest)):
                break
            strays += hours[start:].tolist()
            hours, counts = hours[:start], rest
        hours, counts = hours[::-1], counts[::-1]
    return strays


def _covered_minutes(rows: Ints, usual: Ints | None) -> int:
    seen = int(np.flatnonzero(rows)[-1]) + 1
    if usual is None or not usual[:seen].any():
        return 60
    due = usual[seen:].sum() * min(1, rows.sum() / usual[:seen].sum())
    return seen + int(np.flatnonzero(usual[seen:])[0]) if due >= _TELLING_ROWS else 60
