"""Tells, without reading any counts, whether something that a frame is derived from has changed."""

import hashlib
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from nowcast.arrays import Ints
from nowcast.frames.derive import Frames
from nowcast.frames.site_values import LOOKBACK_HOURS
from nowcast.hours import DAY_HOURS, time_of

_FIRST_REPORTS = "first_reports.parquet"
_LOOKBACK_DAYS = -(-LOOKBACK_HOURS // DAY_HOURS)
# File systems keep coarse times, so a folder that changed this recently may change again and look the same.
_SETTLED_NS = 2_000_000_000
_LISTINGS = 1024


@dataclass(frozen=True)
class _Listing:
    stamps: dict[str, str]  # in order of name
    digest: bytes


class Versions:
    """Every call looks at the store afresh. Only what was read from unchanged files is remembered."""

    def __init__(self, frames: Frames) -> None:
        city, store = frames.city, frames.store
        self._files, self._root = store.files, city.store or str(city.folder / "store")
        self._closed_hours = lru_cache(1)(lambda _digests: store.counts.closed_hours())
        self._first_reports = lru_cache(1)(self._read_first_reports)
        self._listed = lru_cache(_LISTINGS)(lambda folder, _changed: self._list(folder))

    def closed_hours(self) -> range:
        days = list(self._listing("counts").stamps)
        ends = [*days[:1], *days[-2:]]  # the last day may hold only a running hour
        return self._closed_hours(tuple((day, self._listing(f"counts/{day}").digest) for day in ends))

    def of(self, hours: Sequence[int]) -> dict[int, str]:
        """A version for each of `hours` that is stored.

        It covers the hour's counts, the sites known by then, and the week before, which outages rest on.
        """
        days = {hour // DAY_HOURS for hour in hours}
        needed = {day - back for day in days for back in range(_LOOKBACK_DAYS + 1)}
        listings = {day: self._listing(_folder(day)) for day in needed}
        chained = {}
        for day in days:
            chain = hashlib.sha256(
                b"".join(listings[day - 1 - back].digest for back in range(_LOOKBACK_DAYS))
            )
            for name, stamp in listings[day].stamps.items():
                chain.update(f"{name}{stamp}".encode())
                chained[day * DAY_HOURS + int(name[:2])] = chain.hexdigest()[:24]
        known = self._first_reports(self._listing("").stamps.get(_FIRST_REPORTS)).searchsorted(hours, "right")
        return {
            hour: f"{chained[hour]}-{sites}"
            for hour, sites in zip(hours, known, strict=True)
            if hour in chained
        }

    def _listing(self, folder: str) -> _Listing:
        """The store writes by renaming, which changes the folder's time: one look covers all its files."""
        try:
            status = os.stat(f"{self._root}/{folder}")  # noqa: PTH116 - pathlib triples the cost
        except OSError:  # it does not exist, or is in an object store
            return self._list(folder)
        if time.time_ns() - status.st_ctime_ns < _SETTLED_NS:
            return self._list(folder)
        return self._listed(folder, (status.st_ino, status.st_ctime_ns))

    def _list(self, folder: str) -> _Listing:
        stamps = dict(sorted(self._files.stamps(folder).items()))
        return _Listing(stamps, hashlib.sha256(repr(stamps).encode()).digest())

    def _read_first_reports(self, _stamp: str | None) -> Ints:
        stored = self._files.read_table(_FIRST_REPORTS, ["hour"])
        return np.sort(stored[0]["hour"].to_numpy()) if stored else np.zeros(0, np.int64)


@lru_cache(_LISTINGS)
def _folder(day: int) -> str:
    return f"counts/{time_of(day * DAY_HOURS):%Y-%m-%d}"
