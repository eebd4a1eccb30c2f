"""The recent frames, kept in memory so that an hour's cost does not depend on the store's size."""

from dataclasses import replace

import numpy as np

from nowcast.errors import NowcastError
from nowcast.feed.versions import Versions
from nowcast.frames.derive import Frames
from nowcast.hours import DAY_HOURS
from nowcast.inputs import load_history, stored_hours
from nowcast.logs import log
from nowcast.models.history import LOOKBACK_HOURS, SLOT_LOOKBACK_HOURS, History
from nowcast.models.protocol import MAX_HORIZON
from nowcast.records.events import read_periods


class Recent:
    """Each change makes a new `history`, so another thread may go on reading the old one."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self._calendar_stamp, self._periods = self._stamp_calendar(), read_periods(frames.city)
        self._versions = Versions(frames)
        self._read_at: dict[int, str] = {}  # the version of each hour that was read
        self.history: History | None = None
        self.calendar_fault: str | None = None

    def advance(self, closed: int) -> History:
        """The history that ends with the hour `closed`, which is read anew."""
        old = self.history
        if old is None or not old.start <= closed <= old.end + LOOKBACK_HOURS or closed < old.end - DAY_HOURS:
            return self.reload(closed)
        return self._extend(old.until(min(closed, old.end)), closed)

    def before(self, hour: int) -> History:
        """The history up to `hour`: the same object as last time, unless something in it has changed."""
        self.follow_calendar()
        self.revise()
        return self.history if self.history and self.history.end == hour else self.advance(hour - 1)

    def reload(self, closed: int) -> History:
        first = max(stored_hours(self._frames).start, closed + 1 - LOOKBACK_HOURS)
        self.history = self._load(range(first, closed + 1))
        return self.history

    def revise(self) -> bool:
        """Read again from the first hour whose counts have changed, and tell whether any value has."""
        old = self.history
        if old is None:
            return False
        hours = range(old.end - LOOKBACK_HOURS, old.end)
        versions = self._versions.of(hours)
        first = next((hour for hour in hours if versions.get(hour) != self._read_at.get(hour)), None)
        if first is None:
            return False
        new = self._extend(old.until(first), hours[-1]) if first > old.start else self.reload(hours[-1])
        self._read_at = versions
        return not np.array_equal(old.values, new.values, equal_nan=True)

    def running(self, hour: int, minutes: int | None = None) -> History | None:
        """The history before `hour`, with its first `minutes` or all so far; None if the store has none."""
        frame = self._frames.read(hour)
        minutes = frame.minutes % 60 if minutes is None else minutes
        seen = minutes // self._frames.city.signalling.slot_minutes
        if not seen or frame.minutes < minutes or "missing" in frame.flags:
            return None
        history = self.history if self.history and self.history.end == hour else self.advance(hour - 1)
        bad = self._periods.bad(range(hour, hour + 1)).get(hour, False)
        return replace(history, running=np.where(bad, np.nan, frame.slots[:seen]).astype(np.float32))

    def follow_calendar(self) -> None:
        """Take in an edited calendar file. While it has a mistake, the last good one stays in force."""
        seen, self._calendar_stamp = self._calendar_stamp, self._stamp_calendar()
        if seen == self._calendar_stamp:
            return
        try:
            self._periods, self.calendar_fault = read_periods(self._frames.city), None
        except (NowcastError, OSError) as error:
            self.calendar_fault = str(error)
            log.error("the calendar cannot be read", reason=self.calendar_fault)
            return
        if self.history:
            self.reload(self.history.end - 1)

    def _stamp_calendar(self) -> int | None:
        path = self._frames.city.events.file
        return path.stat().st_mtime_ns if path and path.exists() else None

    def _extend(self, kept: History, closed: int) -> History:
        new = self._load(range(kept.end, closed + 1))
        hours = range(kept.start, new.end)[-LOOKBACK_HOURS:]
        slots = None
        if kept.slots is not None and new.slots is not None:
            slots = np.concatenate([kept.slots, new.slots])[-SLOT_LOOKBACK_HOURS:]
        self.history = replace(
            new,
            start=hours.start,
            values=np.concatenate([kept.values, new.values])[-len(hours) :],
            slots=slots,
            # Weather arrives on its own topic, often after the hour's frame.
            weather=self._frames.store.weather.observed(hours),
            events=self._periods.events(range(hours.start, hours.stop + MAX_HORIZON)),
        )
        return self.history

    def _load(self, hours: range) -> History:
        earlier = range(hours.stop - LOOKBACK_HOURS, hours.start)
        # Versions come before counts, so that a write in between is read again.
        self._read_at = {hour: version for hour, version in self._read_at.items() if hour in earlier}
        self._read_at |= self._versions.of(hours)
        return load_history(self._frames, hours, self._periods, SLOT_LOOKBACK_HOURS)
