"""The open hours of one partition."""

from collections import Counter

import polars as pl

from nowcast.city.file import City
from nowcast.frames.counts import add, count
from nowcast.hours import HOUR_MS, MINUTE_MS


class Windows:
    """Counts depend only on the messages and their order, so reading them again gives the same."""

    def __init__(self, city: City, watermark_ms: int = 0, first_open: int = 0) -> None:
        self._slot_minutes = city.signalling.slot_minutes
        self._lateness_ms = city.kafka.lateness_minutes * MINUTE_MS
        self.watermark_ms, self.first_open = watermark_ms, first_open
        self._counts: dict[int, pl.DataFrame] = {}
        self._first_offsets: dict[int, int] = {}
        self._changed: dict[int, pl.DataFrame] = {}

    def add(self, records: pl.DataFrame, offset: int, rejected: Counter[str]) -> None:
        for hour, table in count(records, self._slot_minutes).items():
            if hour < self.first_open:
                rejected["late"] += int(table["rows"].sum())
                continue
            self._first_offsets.setdefault(hour, offset)
            self._changed[hour] = self._counts[hour] = add([self._counts.get(hour, table.clear()), table])
        # The median, so that one stray stamp closes nothing.
        self.watermark_ms = max(
            self.watermark_ms, records.select(pl.median("time").cast(pl.Int64)).item() or 0
        )
        self._seal((self.watermark_ms - self._lateness_ms) // HOUR_MS)

    def end(self) -> None:
        """No more records will come for the hours seen."""
        self._seal(max(self._counts, default=self.first_open - 1) + 1)
        self.watermark_ms = max(self.watermark_ms, self.first_open * HOUR_MS)

    def take_changed(self) -> dict[int, pl.DataFrame]:
        changed, self._changed = self._changed, {}
        return changed

    def resume_offset(self, next_offset: int) -> int:
        """The first offset that an open hour needs."""
        return min(self._first_offsets.values(), default=next_offset)

    def _seal(self, first_open: int) -> None:
        self.first_open = max(self.first_open, first_open)
        for hour in [hour for hour in self._counts if hour < self.first_open]:
            del self._counts[hour], self._first_offsets[hour]
