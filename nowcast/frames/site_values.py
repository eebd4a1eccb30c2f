"""From stored counts to each site's value, telling zero from missing."""

from dataclasses import dataclass

import numpy as np

from nowcast.arrays import Floats, Ints, Mask
from nowcast.city.file import City
from nowcast.city.sites import Sites
from nowcast.frames.count_store import CountStore
from nowcast.frames.counts import HourCounts


@dataclass(frozen=True)
class SiteValues:
    sites: Sites
    slots: Floats  # (slots, sites): the hour so far at each slot's end; NaN where missing or not known
    known: Mask  # (sites,): has reported, in this hour or before
    flags: tuple[str, ...]


class SiteReader:
    """Reads one run of hours. It remembers what it has read, so make a new one to see later writes."""

    def __init__(self, city: City, store: CountStore) -> None:
        self._signalling, self._store = city.signalling, store
        self._first_reports: dict[str, Ints] = {}

    def values(self, counts: HourCounts) -> SiteValues:
        sites = self._store.sites(counts.sites_version)
        if sites.version not in self._first_reports:
            self._first_reports[sites.version] = self._store.first_reports(sites)
        known = self._first_reports[sites.version] <= counts.hour
        slots = self._so_far(counts, "total", len(sites))
        if self._signalling.kind == "presence":
            rows = self._so_far(counts, "rows", len(sites))
            slots = slots / np.where(rows > 0, rows, np.nan)
        slots[:, ~known] = np.nan
        return SiteValues(sites, slots, known, counts.flags)

    def _so_far(self, counts: HourCounts, column: str, sites: int) -> Floats:
        step = self._signalling.slot_minutes
        place = (
            counts.table["minute"].to_numpy().astype(np.int64) // step * sites
            + counts.table["site"].to_numpy()
        )
        sums = np.bincount(place, counts.table[column].to_numpy(), 60 // step * sites)
        return sums.reshape(-1, sites)[: max(counts.minutes // step, 1)].cumsum(axis=0, dtype=np.float64)
