"""Counting one hour's good records. The result does not depend on how they are cut into batches."""

import hashlib
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nowcast.arrays import Ints
from nowcast.city.feeds import Signalling
from nowcast.frames.counts import as_table
from nowcast.hours import HOUR_MS, MINUTE_MS

_SAMPLE_DEVICES = 256
_SHARD_BITS = 7
_WAITING_ROWS = 2_000_000


class Tally(Protocol):
    def add(self, records: pl.DataFrame) -> None: ...

    def table(self) -> pl.DataFrame: ...

    def sample(self, hour: int) -> list[str]:
        """Fingerprints of a few devices: the same ones, whichever tally holds them."""


def new_tally(signalling: Signalling, sites: int) -> Tally:
    return (_LastSeen if signalling.kind == "events" else _Sums)(signalling.slot_minutes, sites)


def without_ids(records: pl.DataFrame) -> pl.DataFrame:
    """Records with each device as a 64-bit hash, which is all that counting needs."""
    return (
        records.with_columns(pl.col("device").hash())
        if records.schema.get("device") == pl.String
        else records
    )


def _within_hour(records: pl.DataFrame) -> Ints:
    time: Ints = records["time"].to_numpy()
    return np.asarray(time - time[:1] // HOUR_MS * HOUR_MS)


class _Sums:
    def __init__(self, slot_minutes: int, sites: int) -> None:
        self._slot_minutes, shape = slot_minutes, (60 // slot_minutes, sites)
        self._totals, self._rows = np.zeros(shape), np.zeros(shape, np.int64)

    def add(self, records: pl.DataFrame) -> None:
        slot = _within_hour(records) // (self._slot_minutes * MINUTE_MS)
        place = slot * self._rows.shape[1] + records["site"].to_numpy()
        np.add.at(self._totals.ravel(), place, records["value"].to_numpy())
        np.add.at(self._rows.ravel(), place, 1)

    def table(self) -> pl.DataFrame:
        return as_table(self._totals, self._rows, self._slot_minutes)

    def sample(self, hour: int) -> list[str]:
        return []


class _LastSeen:
    """Each device's last sighting up to the end of each slot, and how many devices that puts at each site.

    A sighting is one number: the millisecond in the hour, then the site's position plus one. So the
    later sighting is the larger, a tie goes to the larger site, and 0 is none. It is kept in as few bytes
    as it needs. Devices are kept sorted, in shards, so that growing never needs a second copy of them all.
    """

    def __init__(self, slot_minutes: int, sites: int) -> None:
        self._slot_minutes, self._slots = slot_minutes, 60 // slot_minutes
        self._site_bits = sites.bit_length()
        self._width = (HOUR_MS.bit_length() + self._site_bits + 7) // 8
        self._devices = [np.empty(0, np.uint64)] * 2**_SHARD_BITS
        self._sightings = [np.empty(0, f"V{self._slots * self._width}")] * 2**_SHARD_BITS
        self._present = np.zeros((self._slots, 2**self._site_bits), np.int64)
        self._rows = np.zeros((self._slots, sites), np.int64)
        self._waiting: list[tuple[NDArray[np.uint64], Ints]] = []
        self._waiting_rows = 0

    def add(self, records: pl.DataFrame) -> None:
        time, site = _within_hour(records), records["site"].to_numpy()
        np.add.at(self._rows.ravel(), self._slot_of(time) * self._rows.shape[1] + site, 1)
        self._waiting.append((without_ids(records)["device"].to_numpy(), time << self._site_bits | site + 1))
        self._waiting_rows += len(records)
        if self._waiting_rows >= _WAITING_ROWS:
            self._settle()

    def table(self) -> pl.DataFrame:
        self._settle()
        return as_table(self._present[:, 1 : self._rows.shape[1] + 1], self._rows, self._slot_minutes)

    def sample(self, hour: int) -> list[str]:
        self._settle()
        smallest = np.concatenate([shard[:_SAMPLE_DEVICES] for shard in self._devices])[:_SAMPLE_DEVICES]
        return [
            hashlib.blake2b(f"{hour} {device}".encode(), digest_size=5).hexdigest() for device in smallest
        ]

    def _settle(self) -> None:
        if not self._waiting:
            return
        devices, sightings = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting, self._waiting_rows = [], 0
        shards = (devices >> np.uint64(64 - _SHARD_BITS)).astype(np.uint8)
        order, sizes = shards.argsort(kind="stable"), np.bincount(shards)
        for shard, end in zip(np.flatnonzero(sizes), sizes.cumsum()[sizes > 0], strict=True):
            rows = order[end - sizes[shard] : end]
            self._merge(int(shard), devices[rows], sightings[rows])

    def _merge(self, shard: int, devices: NDArray[np.uint64], sightings: Ints) -> None:
        devices, row = np.unique(devices, return_inverse=True)
        latest = np.zeros((self._slots, len(devices)), np.int64)
        np.maximum.at(
            latest.ravel(), self._slot_of(sightings >> self._site_bits) * len(devices) + row, sightings
        )
        for slot in range(1, self._slots):
            np.maximum(latest[slot - 1], latest[slot], out=latest[slot])

        kept = self._devices[shard]
        place = kept.searchsorted(devices)
        known = kept.take(place, mode="clip") == devices if len(kept) else np.zeros(len(devices), bool)
        before = self._unpack(self._sightings[shard][place[known]])
        latest[:, known] = np.maximum(latest[:, known], before)
        self._count(before, -1)
        self._count(latest, 1)

        packed = self._pack(latest)
        self._sightings[shard][place[known]] = packed[known]
        if not known.all():
            self._devices[shard] = np.insert(kept, place[~known], devices[~known])
            self._sightings[shard] = np.insert(self._sightings[shard], place[~known], packed[~known])

    def _count(self, sightings: Ints, change: int) -> None:
        for present, sites in zip(self._present, sightings & 2**self._site_bits - 1, strict=True):
            np.add.at(present, sites, change)

    def _slot_of(self, time: Ints) -> Ints:
        return time // (self._slot_minutes * MINUTE_MS)

    def _pack(self, sightings: Ints) -> NDArray[Any]:
        low_bytes = sightings.astype("<i8", copy=False).view(self._halves())["kept"]
        return np.ascontiguousarray(low_bytes.T).view(self._sightings[0].dtype).ravel()

    def _unpack(self, packed: NDArray[Any]) -> Ints:
        sightings = np.zeros((self._slots, len(packed)), "<i8")
        sightings.view(self._halves())["kept"] = packed.view(f"V{self._width}").reshape(-1, self._slots).T
        return sightings

    def _halves(self) -> np.dtype[np.void]:
        return np.dtype([("kept", f"V{self._width}"), ("zeros", f"V{8 - self._width}")])
