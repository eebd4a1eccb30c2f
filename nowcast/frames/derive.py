"""Frames, derived from the stored site counts. A frame depends on no later hour."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from nowcast.arrays import Floats
from nowcast.city.file import City
from nowcast.city.sites import Sites
from nowcast.frames.counts import HourCounts
from nowcast.frames.grids import Frame
from nowcast.frames.privacy import pool_small_counts
from nowcast.frames.site_values import SiteReader, SiteValues
from nowcast.frames.store import Store


class Frames:
    """A city's frames. With `raw`, they skip the privacy gate and must not be published."""

    def __init__(self, city: City, store: Store | None = None, raw: bool = False) -> None:
        self.city, self.store = city, store or Store(city)
        self.unit = city.signalling.unit
        self.threshold = 0 if raw or self.unit == "activity" else city.privacy.threshold
        self.flags = ("simulated",) if city.simulated else ()
        self._matrices: dict[str, sparse.csr_array] = {}

    def read(self, hour: int) -> Frame:
        return next(self.span(range(hour, hour + 1)))

    def span(self, hours: range) -> Iterator[Frame]:
        """A frame for every hour; one with no counts is all NaN and flagged `missing`."""
        reader = SiteReader(self.city, self.store.counts)
        for hour in hours:
            counts = self.store.counts.read(hour)
            yield self._derive(counts, reader.values(counts)) if counts else self._missing(hour)

    def _derive(self, counts: HourCounts, at_sites: SiteValues) -> Frame:
        matrix, shape = self._matrix(at_sites.sites), self.city.grid.shape

        def on_grid(per_site: Floats) -> Floats:
            return np.asarray(matrix @ per_site.T).T.reshape(*per_site.shape[:-1], *shape)

        gated, hidden = pool_small_counts(at_sites.slots, self.threshold)
        slots = on_grid(np.where(at_sites.known, gated, 0))
        covered = on_grid(at_sites.known.astype(float)) > 0
        slots[:, ~covered] = np.nan
        shown = on_grid((at_sites.known & ~hidden[-1]).astype(float)) > 0
        flags = (*self.flags, *at_sites.flags)
        return Frame(counts.hour, slots, covered & ~shown, self.unit, counts.revision, counts.minutes, flags)

    def _missing(self, hour: int) -> Frame:
        shape = self.city.grid.shape
        slots = np.full((60 // self.city.signalling.slot_minutes, *shape), np.nan)
        return Frame(hour, slots, np.zeros(shape, bool), self.unit, flags=(*self.flags, "missing"))

    def _matrix(self, sites: Sites) -> sparse.csr_array:
        if sites.version not in self._matrices:
            self._matrices[sites.version] = sites.matrix(self.city.grid)
        return self._matrices[sites.version]
