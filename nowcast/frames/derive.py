"""Frames, derived from the stored site counts: gated, put on the grid, then scaled to people."""

import hashlib
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from nowcast.arrays import Floats, Mask
from nowcast.city.calendar import Calendar
from nowcast.city.feeds import Unit
from nowcast.city.file import City
from nowcast.city.sites import Sites
from nowcast.frames.calibration import load_calibration
from nowcast.frames.counts import HourCounts
from nowcast.frames.grids import Frame
from nowcast.frames.privacy import Gated, gate, gate_averages
from nowcast.frames.site_values import SiteReader, SiteValues
from nowcast.frames.store import Store

# A cell is missing once missing sites make up this much of it. Under that, its other sites stand in for them.
_MISSING_SHARE = 0.25
_ROUNDING = 1 - 1e-6  # models work in float32


class Frames:
    """A city's frames. With `raw`, they skip the privacy gate and calibration, and must not be published."""

    def __init__(self, city: City, store: Store | None = None, raw: bool = False) -> None:
        self.city, self.store, self.raw = city, store or Store(city), raw
        self.calendar = Calendar(city.timezone, city.country)
        self.calibration = None if raw else load_calibration(city, self.store.files)
        self.unit: Unit = "people" if self.calibration else city.signalling.unit
        gated = city.signalling.unit != "activity" or "threshold" in city.privacy.model_fields_set
        self.threshold = city.privacy.threshold if gated and not raw else 0  # for site counts only
        conditions = {
            "simulated": city.simulated,
            "raw": raw,
            "uncalibrated": city.people.residents and not (raw or self.calibration),
        }
        self.flags = tuple(flag for flag, holds in conditions.items() if holds)
        self._matrices: dict[str, sparse.csr_array] = {}

    @property
    def basis(self) -> dict[str, str | int]:
        """What the values mean. Frames, forecasts and models of different bases do not mix."""
        basis: dict[str, str | int] = {"unit": self.unit, "threshold": self.threshold}
        if self.calibration:
            basis["calibration"] = hashlib.sha256(repr(self.calibration).encode()).hexdigest()[:12]
        return basis

    def read(self, hour: int) -> Frame:
        return next(self.span(range(hour, hour + 1)))

    def span(self, hours: range) -> Iterator[Frame]:
        """A frame for every hour; one with no counts is all NaN and flagged `missing`."""
        reader = SiteReader(self.city, self.store.counts)
        for hour, factor in zip(hours, self.factors(hours), strict=True):
            counts = self.store.counts.read(hour)
            yield self._derive(counts, reader.values(counts), factor) if counts else self._missing(hour)

    def hides(self, grids: Floats, hour: int, floor: Floats | None = None) -> Mask:
        """Which cells of a forecast are hidden. `grids` is (hours, rows, cols), from `hour` on."""
        factors = self.factors(range(hour, hour + len(grids)))
        floor = self.floor() if floor is None else floor
        return np.asarray(grids < floor * factors[:, None, None] * _ROUNDING)

    def factors(self, hours: range) -> Floats:
        """What each hour's counts are multiplied by."""
        return self.calibration.factors(self.calendar, hours) if self.calibration else np.ones(len(hours))

    def floor(self) -> Floats:
        """(rows, cols): each cell's value, before calibration, if all its sites were at the threshold."""
        store = self.store.counts
        hours = store.closed_hours() if self.threshold else range(0)
        counts = store.read(hours[-1]) if hours else None
        if counts is None:
            return np.full(self.city.grid.shape, float(self.threshold))
        sites = store.sites(counts.sites_version)
        return self._on_grid(sites, np.where(store.first_reports(sites) <= counts.hour, self.threshold, 0.0))

    def _derive(self, counts: HourCounts, at_sites: SiteValues, factor: float) -> Frame:
        sites, gated = at_sites.sites, self._gate(at_sites)
        missing = at_sites.known & np.isnan(gated.values)
        # A cell is shown if its shown sites alone bring it to the threshold.
        margin = gated.shown[-1] - self.threshold
        per_site = np.vstack([at_sites.known, margin, gated.values, missing])
        per_site[np.isnan(per_site)] = 0
        grids, count = self._on_grid(sites, per_site), len(missing)
        weight, margin, slots, lost = grids[0], grids[1], grids[2:-count], grids[-count:]
        lost = lost / np.where(weight > 0, weight, np.nan)
        slots = slots * factor / np.where(lost < _MISSING_SHARE, 1 if self.raw else 1 - lost, np.nan)
        hidden = (margin < 0) & np.isfinite(slots[-1])
        flags = (*self.flags, *at_sites.flags, *(["running"] if counts.minutes < 60 else []))
        return Frame(counts.hour, slots, hidden, self.unit, counts.revision, counts.minutes, flags)

    def _gate(self, at_sites: SiteValues) -> Gated:
        if self.city.signalling.kind != "presence" or len(at_sites.slots) == 1 or not self.threshold:
            return gate(at_sites.slots, self.threshold)
        gated = gate_averages(at_sites.totals, at_sites.rows, self.threshold)
        missing = np.isnan(at_sites.slots)
        return Gated(np.where(missing, np.nan, gated.values), np.where(missing, np.nan, gated.shown))

    def _on_grid(self, sites: Sites, per_site: Floats | Mask) -> Floats:
        if sites.version not in self._matrices:
            self._matrices[sites.version] = sites.matrix(self.city.grid)
        cells = np.asarray(self._matrices[sites.version] @ per_site.T.astype(float, copy=False))
        return cells.T.reshape(*per_site.shape[:-1], *self.city.grid.shape)

    def _missing(self, hour: int) -> Frame:
        shape = self.city.grid.shape
        slots = np.full((60 // self.city.signalling.slot_minutes, *shape), np.nan)
        return Frame(hour, slots, np.zeros(shape, bool), self.unit, flags=(*self.flags, "missing"))
