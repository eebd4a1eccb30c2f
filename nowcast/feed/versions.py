"""Tells, without reading any counts, whether something that a frame is derived from has changed."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from nowcast.arrays import Ints
from nowcast.frames.site_values import LOOKBACK_HOURS
from nowcast.frames.store import Store
from nowcast.hours import DAY_HOURS, time_of

_FIRST_REPORTS = "first_reports.parquet"
_LOOKBACK_DAYS = -(-LOOKBACK_HOURS // DAY_HOURS)


class Versions:
    """Every call looks at the store's files afresh. Only what was read from unchanged files is remembered."""

    def __init__(self, store: Store) -> None:
        self._files = store.files
        self._closed_hours = lru_cache(1)(lambda _stamps: store.counts.closed_hours())
        self._first_reports = lru_cache(1)(self._read_first_reports)

    def closed_hours(self) -> range:
        days = self._files.names("counts")
        ends = [*days[:1], *days[-2:]]  # the last day may hold only a running hour
        return self._closed_hours(repr([(day, self._files.stamps(f"counts/{day}")) for day in ends]))

    def of(self, hours: Sequence[int]) -> dict[int, str]:
        """A version for each of `hours` that is stored.

        It covers the hour's counts, the sites known by then, and the week before, which outages rest on.
        """
        days = {hour // DAY_HOURS for hour in hours}
        stamps = {
            day: sorted(self._files.stamps(f"counts/{time_of(day * DAY_HOURS):%Y-%m-%d}").items())
            for day in {day - back for day in days for back in range(_LOOKBACK_DAYS + 1)}
        }
        digests = {day: hashlib.sha256(repr(files).encode()).digest() for day, files in stamps.items()}
        chained = {}
        for day in days:
            chain = hashlib.sha256(b"".join(digests[day - back - 1] for back in range(_LOOKBACK_DAYS)))
            for name, stamp in stamps[day]:
                chain.update(f"{name}{stamp}".encode())
                chained[day * DAY_HOURS + int(name[:2])] = chain.hexdigest()[:24]
        known = self._first_reports(self._files.stamps("").get(_FIRST_REPORTS)).searchsorted(hours, "right")
        return {
            hour: f"{chained[hour]}-{sites}"
            for hour, sites in zip(hours, known, strict=True)
            if hour in chained
        }

    def _read_first_reports(self, _stamp: str | None) -> Ints:
        stored = self._files.read_table(_FIRST_REPORTS, ["hour"])
        return np.sort(stored[0]["hour"].to_numpy()) if stored else np.zeros(0, np.int64)
