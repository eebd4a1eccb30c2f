"""Everything that a model may know at the moment of a forecast."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from nowcast.arrays import Floats
from nowcast.city.calendar import Calendar

# A forecast reads no further back than this, so its cost does not grow with the store.
LOOKBACK_HOURS = 31 * 24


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

    def followed_by(self, grid: Floats) -> "History":
        """As if `grid` had been observed next, in unchanged weather."""
        return replace(
            self,
            values=np.concatenate([self.values, grid[None].astype(self.values.dtype)]),
            weather=np.concatenate([self.weather, self.weather[-1:]]),
            slots=None,
            running=None,
        )
