"""Recent frames with their slots, in memory: every explanation that a server gives reads the same ones."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from nowcast.city.file import City
from nowcast.feed.versions import Versions
from nowcast.frames.derive import Frames
from nowcast.frames.grids import Frame
from nowcast.hours import DAY_HOURS
from nowcast.models.history import SLOT_LOOKBACK_HOURS

_MAX_HOURS = SLOT_LOOKBACK_HOURS + 2 * DAY_HOURS


class RememberedFrames(Frames):
    """A frame is derived again only when its counts have changed. For one thread at a time."""

    def __init__(self, city: City) -> None:
        super().__init__(city)
        self._versions = Versions(self)
        self._kept: dict[int, tuple[str, Frame]] = {}  # the longest unused first

    def span(self, hours: range) -> Iterator[Frame]:
        versions = self._versions.of(hours)
        fresh = {
            hour: frame for hour, (version, frame) in self._kept.items() if versions.get(hour) == version
        }
        for is_fresh, same in groupby(hours, fresh.__contains__):
            run = list(same)
            for frame in (
                map(fresh.__getitem__, run) if is_fresh else super().span(range(run[0], run[-1] + 1))
            ):
                light = replace(frame, slots=frame.slots.astype(np.float32, copy=False))
                self._kept.pop(frame.hour, None)
                if frame.hour in versions:
                    self._kept[frame.hour] = versions[frame.hour], light
                if len(self._kept) > _MAX_HOURS:
                    del self._kept[next(iter(self._kept))]
                yield light
