"""The open hours of one partition.

What is counted depends only on the messages and their order: not on the clock, nor on how they are cut
into polls. So whoever reads them again from a `Checkpoint` reaches the same counts.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from nowcast.arrays import Ints, Mask
from nowcast.city.file import City
from nowcast.frames.spool import GAP_HOURS, by_hour
from nowcast.frames.tallies import Tally, new_tally
from nowcast.hours import DAY_HOURS, HOUR_MS, MINUTE_MS
from nowcast.records.rejections import Reason

MAX_MESSAGE_HOURS = 14 * DAY_HOURS  # past a message's middle row; this bounds the open hours
MAX_IDS = 2_000_000
_VOTES = 9  # the watermark follows the median stamp of this many records
_GAP_MS = GAP_HOURS * HOUR_MS


@dataclass(frozen=True)
class Checkpoint:
    """What the messages before `offset` have said about time."""

    offset: int = 0
    watermark_ms: int = 0
    votes: tuple[int, ...] = (0,) * (_VOTES - 1)
    newest_ms: int = 0  # the latest stamp that is believed
    step_ms: int = HOUR_MS  # every stamp is a multiple of this
    last_record: int = -1  # the offset of the last record that was in time
    ended_ms: int | None = None  # after an end marker: its `until`, or 0 if it had none


class Windows:
    def __init__(self, city: City, sites: int, state: Checkpoint, first_open: int = 0) -> None:
        self._city, self._sites = city, sites
        self._lateness_ms = city.kafka.lateness_minutes * MINUTE_MS
        self.state, self.first_open = state, first_open
        self._tallies: dict[int, Tally] = {}
        self._begins: dict[int, Checkpoint] = {}
        self._ids: dict[bytes, int] = {}  # with the message's last hour
        self._held = pl.DataFrame()  # records far ahead, until the next ones bear them out or not
        self._changed: set[int] = set()
        self._sealed: dict[int, tuple[pl.DataFrame, list[str]]] = {}

    def add(self, records: pl.DataFrame, ids: Mapping[int, bytes], next_offset: int) -> pl.DataFrame:
        """Count good records, in order, with their message's `offset` and `arrival` time.

        `ids` are by offset. Returns the `offset` and `reason` of each record that is not counted.
        """
        before, self.state = self.state, replace(self.state, offset=next_offset)
        if records.is_empty():
            return _refusals()
        time, offsets = records["time"].to_numpy(), records["offset"].to_numpy()
        starts = np.flatnonzero(np.diff(offsets, prepend=-1))
        sizes = np.diff(starts, append=len(time))
        middles, anchors = _middles_and_anchors(time, starts, sizes)
        if not self._city.simulated:
            middles = np.minimum(middles, records["arrival"].to_numpy()[starts])
        weights = np.minimum(sizes, _VOTES)
        watermarks, cast = self._vote(np.repeat(middles, weights)), weights.cumsum()

        first_open = np.maximum(self.first_open, (watermarks[cast - weights] - self._lateness_ms) // HOUR_MS)
        repeat = np.repeat(self._repeats(ids, offsets[starts], np.maximum.reduceat(time, starts)), sizes)
        late = (time < np.repeat(first_open * HOUR_MS, sizes)) & ~repeat
        refused = [_refusals(offsets[repeat], Reason.REPEAT), _refusals(offsets[late], Reason.LATE)]
        records = records.drop("arrival").with_columns(anchor=anchors, due=np.repeat(cast + _VOTES, sizes))
        if late.any() or repeat.any():
            records = records.filter(~(late | repeat))
        self._note(records, before)
        refused.append(self._judge(records, watermarks))
        self._seal((self.state.watermark_ms - self._lateness_ms) // HOUR_MS)
        return pl.concat(refused)

    def end(self, until_ms: int | None, next_offset: int) -> pl.DataFrame:
        """No more records will come before `until_ms`, or without it, for the hours seen."""
        refused = _refusals()
        if until_ms and len(self._held):
            refused = self._resolve(self._held, (self._held["time"] < until_ms).to_numpy(), np.array(True))
        end_ms = until_ms or (self.state.newest_ms and (self.state.newest_ms // HOUR_MS + 1) * HOUR_MS)
        watermark_ms = max(self.state.watermark_ms, end_ms)
        self.state = replace(
            self.state, offset=next_offset, watermark_ms=watermark_ms, ended_ms=until_ms or 0
        )
        self._seal(end_ms // HOUR_MS)
        return refused

    def skip_to(self, offset: int) -> None:
        """The offsets before this one hold no messages, but only the markers of transactions."""
        self.state = replace(self.state, offset=max(offset, self.state.offset))

    def held_rows(self) -> dict[int, int]:
        return {hour: len(rows) for hour, rows in self._held_by_hour().items()}

    def held_offsets(self) -> list[int]:
        return self._held["offset"].unique().to_list() if len(self._held) else []

    def take_changed(self) -> dict[int, tuple[pl.DataFrame, list[str]]]:
        """The counts and the device sample of each hour that has changed.

        An hour with only held records is given too, for a feed that is too thin to bear them out.
        """
        changed, held, self._sealed = self._sealed, self._held_by_hour(), {}
        for hour in self._changed:
            tally = self._tallies.get(hour) or self._new_tally()
            if hour in held and hour not in self._tallies:
                tally.add(held[hour])
            changed[hour] = tally.table(), tally.sample(hour)
        self._changed.clear()
        return changed

    def checkpoint(self) -> Checkpoint:
        """The last point from which every open hour can be counted again."""
        return min(self._begins.values(), key=lambda begin: begin.offset, default=self.state)

    def _vote(self, stamps: Ints) -> Ints:
        """The watermark before the first vote, and after each."""
        votes = np.concatenate([self.state.votes, stamps])
        medians = np.sort(sliding_window_view(votes, _VOTES))[:, _VOTES // 2]
        watermarks = np.maximum.accumulate(np.concatenate([[self.state.watermark_ms], medians]))
        last_votes = tuple(votes[1 - _VOTES :].tolist())
        self.state = replace(self.state, watermark_ms=int(watermarks[-1]), votes=last_votes)
        return watermarks

    def _repeats(self, ids: Mapping[int, bytes], offsets: Ints, last_ms: Ints) -> Mask:
        repeats = np.zeros(len(offsets), bool)
        for index, offset in enumerate(offsets.tolist() if ids else ()):
            if offset in ids:
                repeats[index] = ids[offset] in self._ids
                self._ids.setdefault(ids[offset], int(last_ms[index]) // HOUR_MS)
        if len(self._ids) > MAX_IDS:
            self._ids = dict(itertools.islice(self._ids.items(), len(self._ids) - MAX_IDS // 2, None))
        return repeats

    def _note(self, records: pl.DataFrame, before: Checkpoint) -> None:
        if records.is_empty():
            return
        for hour in (records["time"] // HOUR_MS).unique():
            self._begins.setdefault(hour, before)
            self._changed.add(hour)
        step_ms = self.state.step_ms
        if step_ms > 1 and (remainders := records["time"].to_numpy() % step_ms).any():
            step_ms = int(np.gcd.reduce(remainders, initial=step_ms))
        self.state = replace(self.state, step_ms=step_ms, last_record=records["offset"][-1], ended_ms=None)

    def _judge(self, records: pl.DataFrame, watermarks: Ints) -> pl.DataFrame:
        """A record counts if the watermark comes near it by the vote at which it is `due`."""
        if len(self._held):
            records = pl.concat([self._held, records])
        votes, due = len(watermarks) - 1, records["due"].to_numpy()
        near = records["anchor"].to_numpy() <= watermarks[np.minimum(due, votes)] + _GAP_MS
        refused = self._resolve(records, near, due <= votes)
        if len(self._held):
            self._held = self._held.with_columns(pl.col("due") - votes)
        return refused

    def _resolve(self, records: pl.DataFrame, believed: Mask, overdue: Mask) -> pl.DataFrame:
        counted, self._held, strays = records, records.clear(), records.clear()
        if not believed.all():
            counted, self._held = records.filter(believed), records.filter(~believed & ~overdue)
            strays = records.filter(~believed & overdue)
        for hour, rows in by_hour(counted.drop("offset", "anchor", "due")).items():
            if hour not in self._tallies:
                self._tallies[hour] = self._new_tally()
            self._tallies[hour].add(rows)
            self._changed.add(hour)
        if len(counted):
            newest_ms = int(counted["time"].to_numpy().max())
            self.state = replace(self.state, newest_ms=max(self.state.newest_ms, newest_ms))
        if len(strays):
            self._changed.update(by_hour(strays))
            needed = self._tallies.keys() | self._held_by_hour().keys()
            self._begins = {hour: begin for hour, begin in self._begins.items() if hour in needed}
        return _refusals(strays["offset"].to_numpy(), Reason.STRAY)

    def _seal(self, first_open: int) -> None:
        if first_open <= self.first_open:
            return
        self.first_open = first_open
        for hour in [hour for hour in self._tallies if hour < first_open]:
            tally = self._tallies.pop(hour)
            del self._begins[hour]
            if hour in self._changed:
                self._changed.remove(hour)
                self._sealed[hour] = tally.table(), tally.sample(hour)
        self._ids = {name: hour for name, hour in self._ids.items() if hour >= first_open}

    def _held_by_hour(self) -> dict[int, pl.DataFrame]:
        return by_hour(self._held) if len(self._held) else {}

    def _new_tally(self) -> Tally:
        return new_tally(self._city.signalling, self._sites)


def _middles_and_anchors(time: Ints, starts: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """Each message's median stamp, and the stamp by which each record is judged.

    That is its own, unless it follows on from its message's median with no gap.
    """
    middles, anchors = time[starts], time.copy()
    for message in np.flatnonzero(sizes > 1):
        stamps = anchors[starts[message] : starts[message] + sizes[message]]
        middle = middles[message] = np.partition(stamps, (len(stamps) - 1) // 2)[(len(stamps) - 1) // 2]
        if stamps.max() > middle + _GAP_MS:
            ahead = np.unique(stamps[stamps.clip(middle, middle + MAX_MESSAGE_HOURS * HOUR_MS) == stamps])
            reach = ahead[np.argmax(np.diff(ahead, append=2**62) > _GAP_MS)]
            stamps[(stamps > middle) & (stamps <= reach)] = middle
    return middles, anchors


def _refusals(offsets: Ints | None = None, reason: str = "") -> pl.DataFrame:
    offset = pl.Series("offset", offsets, pl.Int64)
    return pl.DataFrame([offset, pl.Series("reason", [reason]).new_from_index(0, len(offset))])
