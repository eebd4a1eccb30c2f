"""Everything that a model may know at the moment of a forecast."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from nowcast.arrays import Floats, Ints
from nowcast.city.calendar import Calendar

# A forecast reads no further back than these, so its cost does not grow with the store.
LOOKBACK_HOURS = 58 * 24
SLOT_LOOKBACK_HOURS = 9 * 24


@dataclass(frozen=True)
class History:
    start: int
    values: Floats  # (hours, rows, cols): closed frames
    weather: Floats  # (hours, quantities): observed
    calendar: Calendar
    # (hours, slots, rows, cols): each hour so far, at the end of every slot but its last. It covers the
    # last of `values`, not always all. None where the hour is one slot.
    slots: Floats | None = None
    running: Floats | None = None  # (slots seen, rows, cols): the same for the hour `end`
    layers: Mapping[str, Floats] = field(default_factory=dict)  # each (rows, cols): the city's map
    # Known in advance: the hours of planned events, each with a (rows, cols) share of the cell affected.
    events: Mapping[int, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def end(self) -> int:
        """The first hour that has not closed: horizon 1."""
        return self.start + len(self)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[2]

    def until(self, end: int, slots_seen: int = 0) -> "History":
        """What was known once `slots_seen` slots of the hour `end` were in."""
        length = end - self.start
        slots = running = None
        if self.slots is not None:
            kept = max(len(self.slots) - (self.end - end), 0)
            slots = self.slots[:kept]
            if slots_seen:
                running = self.slots[kept, :slots_seen]
        return replace(
            self, values=self.values[:length], weather=self.weather[:length], slots=slots, running=running
        )

    def last(self, hours: int) -> "History":
        slots = None if self.slots is None else self.slots[-hours:]
        start = max(self.start, self.end - hours)
        return replace(
            self, start=start, values=self.values[-hours:], weather=self.weather[-hours:], slots=slots
        )

    def recent(self) -> "History":
        """The part that a forecast reads."""
        slots = None if self.slots is None else self.slots[-SLOT_LOOKBACK_HOURS:]
        return replace(self.last(LOOKBACK_HOURS), slots=slots)

    def followed_by(self, grid: Floats, slots: Floats | None = None) -> "History":
        """As if `grid` had been observed next, in unchanged weather."""
        return replace(
            self,
            values=np.concatenate([self.values, grid[None]], dtype=self.values.dtype),
            weather=np.concatenate([self.weather, self.weather[-1:]]),
            slots=None if slots is None or self.slots is None else np.concatenate([self.slots, slots[None]]),
            running=None,
        )

    def at(self, hours: Ints | int) -> Floats:
        """(*hours.shape, cells): a copy of those frames, NaN outside the history."""
        return _rows(self.values.reshape(len(self), -1), np.asarray(hours) - self.start)

    def slots_at(self, hours: Ints) -> Floats:
        """(*hours.shape, slots, cells), likewise. The history must have slots."""
        assert self.slots is not None
        slots = self.slots.reshape(*self.slots.shape[:2], self.shape[0] * self.shape[1])
        return _rows(slots, hours - (self.end - len(slots)))


def _rows(series: Floats, index: Ints) -> Floats:
    if not len(series):
        return np.full((*index.shape, *series.shape[1:]), np.nan, np.float32)
    rows = series.take(index, axis=0, mode="clip").astype(np.float32, copy=False)
    rows[(index < 0) | (index >= len(series))] = np.nan
    return rows
