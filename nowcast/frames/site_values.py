"""From stored counts to each site's value, telling zero from missing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nowcast.arrays import Floats, Ints, Mask
from nowcast.city.file import City
from nowcast.city.sites import Sites
from nowcast.frames.count_store import CountStore
from nowcast.frames.counts import SPLIT_DEVICES, HourCounts
from nowcast.hours import DAY_HOURS, WEEK_HOURS

LOOKBACK_HOURS = WEEK_HOURS  # a site's value depends on no hour before these
_BUSY = 20  # a site that usually counts this much is not silent by chance


@dataclass(frozen=True)
class SiteValues:
    sites: Sites
    slots: Floats  # (slots, sites): the hour so far at each slot's end; NaN where missing or not known
    known: Mask  # (sites,): has reported, in this hour or before
    flags: tuple[str, ...]
    outages: int  # the number of sites that are out
    totals: Floats  # (slots, sites): each slot's own sum
    rows: Floats  # and its number of rows


class SiteReader:
    """Reads one run of hours. It remembers what it has read, so make a new one to see later writes."""

    def __init__(self, city: City, store: CountStore) -> None:
        self._signalling, self._store = city.signalling, store
        # Whether a site is out shows in public, so it must not tell when a few people are away.
        self._least_count = max(_BUSY, city.privacy.threshold)
        self._first_reports: dict[str, Ints] = {}
        self._volumes: dict[int, tuple[Sites, NDArray[np.float32]] | None] = {}
        self._moves: dict[tuple[str, str], Ints] = {}

    def values(self, counts: HourCounts) -> SiteValues:
        sites, kind = self._store.sites(counts.sites_version), self._signalling.kind
        if sites.version not in self._first_reports:
            self._first_reports[sites.version] = self._store.first_reports(sites)
        known = self._first_reports[sites.version] <= counts.hour
        totals, rows = self._by_slot(counts, len(sites))
        self._remember(counts, sites, totals, rows)
        slots = totals.copy() if kind == "events" else totals.cumsum(axis=0)
        out = self._outages(counts, sites, rows, known)
        if kind == "presence":
            slots = slots / np.where(rows.cumsum(axis=0) > 0, rows.cumsum(axis=0), np.nan)
            out &= np.isnan(slots)  # the average of the slots that did come is sound
        slots[out | ~known | (SPLIT_DEVICES in counts.flags)] = np.nan
        outages = int(out[-1].sum())
        flags = (*counts.flags, *(["outage"] if outages else []))
        return SiteValues(sites, slots, known, flags, outages, totals, rows)

    def _by_slot(self, counts: HourCounts, sites: int) -> tuple[Floats, Floats]:
        """The totals and the rows of the slots that are in, as (slots, sites)."""
        step, table = self._signalling.slot_minutes, counts.table
        minute, site = table["minute"].to_numpy().astype(np.int64), table["site"].to_numpy()
        totals = table["total"].to_numpy()
        if self._signalling.kind == "events":
            totals = totals * _ends_a_slot(minute, step)
        place, shape = minute // step * sites + site, (60 // step, sites)
        sums = [np.bincount(place, column, shape[0] * sites) for column in (totals, table["rows"].to_numpy())]
        slots = max(counts.minutes // step, 1)
        return sums[0].reshape(shape)[:slots].astype(float), sums[1].reshape(shape)[:slots].astype(float)

    def _outages(self, counts: HourCounts, sites: Sites, rows: Floats, known: Mask) -> Mask:
        """(slots, sites): from the slot in which a site that is usually busy at this hour fell silent."""
        out = np.zeros(rows.shape, bool)
        suspects = np.flatnonzero(known & (rows == 0).any(axis=0))
        if not len(suspects) or not counts.minutes:
            return out
        days = [self._volume(counts.hour - day * DAY_HOURS, sites, suspects) for day in range(1, 8)]
        earlier = [volume for volume in days if volume is not None]
        if len(earlier) < 2:
            hours = (self._volume(counts.hour - back, sites, suspects) for back in range(1, DAY_HOURS + 1))
            earlier = [volume for volume in hours if volume is not None]
            if len(earlier) < 3:
                return out
        usual_count, quietest_slot = _usual(np.array(earlier))
        busy, every_slot = usual_count >= self._least_count, quietest_slot >= _BUSY
        # Silence at this hour a week ago too is the site's habit, or it has gone.
        expected = np.ones(len(suspects), bool) if days[-1] is None else days[-1][0] != 0
        silent = rows[:, suspects] == 0
        all_hour = silent.all(axis=0) & (counts.minutes == 60)
        out[:, suspects] = busy & expected & (all_hour | (every_slot & np.logical_or.accumulate(silent)))
        return out

    def _volume(self, hour: int, sites: Sites, positions: Ints) -> Floats | None:
        """(2, positions): the sites' values in an earlier hour, and how much came in their quietest slot."""
        if hour not in self._volumes:
            self._volumes[hour] = None
            if counts := self._store.read(hour):
                then = self._store.sites(counts.sites_version)
                self._remember(counts, then, *self._by_slot(counts, len(then)))
        if (remembered := self._volumes[hour]) is None:
            return None
        then, volume = remembered
        if then.version == sites.version:
            return volume[:, positions]
        if (then.version, sites.version) not in self._moves:
            self._moves[then.version, sites.version] = then.positions(sites.ids).fill_null(-1).to_numpy()
        moved = self._moves[then.version, sites.version][positions]
        return np.where(moved >= 0, volume[:, moved], 0)

    def _remember(self, counts: HourCounts, sites: Sites, totals: Floats, rows: Floats) -> None:
        if counts.minutes == 60:
            kind = self._signalling.kind
            value = totals[-1] if kind == "events" else totals.sum(axis=0)
            if kind == "presence":
                value = value / rows.sum(axis=0).clip(min=1)
            quietest = (rows if kind == "events" else totals).min(axis=0)
            self._volumes[counts.hour] = sites, np.array([value, quietest], np.float32)
        self._volumes.pop(counts.hour - LOOKBACK_HOURS - 1, None)


def _usual(volumes: Floats) -> Floats:
    """A low quantile over the first axis, newest first, leaving out a silence that has lasted until now."""
    before_silence = np.logical_or.accumulate(volumes[:, :1] > 0)
    ordered = np.sort(np.where(before_silence, volumes, np.inf), axis=0)
    hours = before_silence.sum(axis=0, keepdims=True)
    usual = np.take_along_axis(ordered, np.maximum(hours - 1, 0) // 4, axis=0)[0]
    return np.where(hours[0] >= 2, usual, 0)


def _ends_a_slot(minute: Ints, step: int) -> Mask:
    """Snapshots do not add up, so of those that were stored within one `step`, the last counts."""
    stored = np.flatnonzero(np.bincount(minute))
    last = np.zeros(60, bool)
    last[stored[np.diff(stored // step, append=60) > 0]] = True
    return last[minute]
