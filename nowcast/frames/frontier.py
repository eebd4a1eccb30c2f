"""How far in event time the whole city has come, judged from its partitions."""

from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass

from nowcast.city.file import City
from nowcast.frames.spool import stray_hours
from nowcast.frames.windows import Checkpoint
from nowcast.hours import DAY_HOURS, HOUR_MS, MINUTE_MS

_MISSED_FOR_HOURS = DAY_HOURS  # a partition that has been silent for longer is taken to be out of use
_ROWS_OF_A_SOUND_HOUR = 5


@dataclass(frozen=True)
class Progress:
    """Where one partition stands."""

    state: Checkpoint
    first_open: int
    held_rows: tuple[tuple[int, int], ...] = ()  # by hour: records that nothing has borne out yet

    @property
    def reach_ms(self) -> int:
        """The end of the newest record's step: a feed stamped every ten minutes is whole at :50."""
        newest_end = self.state.newest_ms and self.state.newest_ms + self.state.step_ms
        return max(self.state.watermark_ms, _round_up(newest_end, MINUTE_MS))


@dataclass(frozen=True)
class _Glance:
    wall_ms: int
    ends: Mapping[int, int]
    progress: Mapping[int, Progress]


class Frontier:
    """Everything before `time_ms` has come, or has been waited for long enough."""

    def __init__(self, city: City) -> None:
        self._city = city
        self._glances: deque[_Glance] = deque()
        self.progress: dict[int, Progress] = {}
        self.time_ms = 0

    def take(self, partition: int, progress: Progress) -> bool:
        """Whether it counts. An earlier offset than the one known is a former owner's word."""
        if partition in self.progress and progress.state.offset < self.progress[partition].state.offset:
            return False
        self.progress[partition] = progress
        return True

    def advance(self, ends: Mapping[int, int], wall_ms: int) -> None:
        """`ends` are the partitions' end offsets now. One with unread messages is slow, never silent."""
        if not ends.keys() <= self.progress.keys():
            return
        self._glances.append(_Glance(wall_ms, ends, dict(self.progress)))
        timeout_ms = wall_ms - self._city.kafka.idle_seconds * 1000
        while len(self._glances) > 1 and self._glances[1].wall_ms <= timeout_ms:
            self._glances.popleft()
        then = self._glances[0]
        silent = {one for one in ends if then.wall_ms <= timeout_ms and self._is_silent_since(then, one)}
        watermarks = [self.progress[one].state.watermark_ms for one in ends.keys() - silent]
        if self.has_ended and all(self.progress[one].state.offset >= end for one, end in ends.items()):
            time_ms = self._end_ms()
        elif not watermarks:
            time_ms = self._after_silence(wall_ms)
        elif silent:
            # Only as far as the others had come a timeout ago, so that each slot is waited for.
            time_ms = min(*watermarks, max(one.state.watermark_ms for one in then.progress.values()))
        else:
            time_ms = min(watermarks)
        self.time_ms = max(self.time_ms, time_ms)

    @property
    def has_ended(self) -> bool:
        return all(one.state.ended_ms is not None for one in self.progress.values())

    @property
    def first_open(self) -> int:
        return min((one.first_open for one in self.progress.values()), default=0)

    def completeness(self, end_ms: int) -> float:
        """The share of the partitions in use that have come as far as `end_ms`."""
        in_use = [
            one.reach_ms >= end_ms
            for one in self.progress.values()
            if one.state.ended_ms is None and one.reach_ms > end_ms - _MISSED_FOR_HOURS * HOUR_MS
        ]
        return sum(in_use) / len(in_use) if in_use else 1.0

    def _is_silent_since(self, then: _Glance, partition: int) -> bool:
        now = self.progress[partition].state
        before = then.progress.get(partition)
        has_read_all = now.offset >= then.ends.get(partition, 0)
        return has_read_all and before is not None and before.state.last_record == now.last_record

    def _end_ms(self) -> int:
        if all(one.state.ended_ms for one in self.progress.values()):
            return max(one.state.watermark_ms for one in self.progress.values())
        return _round_up(self._reach_ms(), HOUR_MS)

    def _after_silence(self, wall_ms: int) -> int:
        """With every partition silent, an unfinished hour closes once its lateness is over by the clock."""
        reach_ms = self._reach_ms()
        if self._city.simulated:
            return reach_ms
        given_up = _round_up(reach_ms, HOUR_MS) + self._city.kafka.lateness_minutes * MINUTE_MS <= wall_ms
        return _round_up(reach_ms, HOUR_MS) if given_up else min(reach_ms, wall_ms)

    def _reach_ms(self) -> int:
        """The furthest that any partition has come, with the held records that are not strays in the city."""
        reach_ms = max(one.reach_ms for one in self.progress.values())
        rows = Counter({(reach_ms - 1) // HOUR_MS: _ROWS_OF_A_SOUND_HOUR} if reach_ms else {})
        held: Counter[int] = Counter()
        for one in self.progress.values():
            held.update(dict(one.held_rows))
        believed = held.keys() - stray_hours(rows + held) if held else set()
        return max([reach_ms, *((hour + 1) * HOUR_MS for hour in believed)])


def _round_up(time_ms: int, step_ms: int) -> int:
    return -(-time_ms // step_ms) * step_ms
