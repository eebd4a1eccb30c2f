"""Values at cells or zones, with what a reader needs to judge them: interval, usual, level and status."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nowcast.arrays import Floats, Mask
from nowcast.city.zones import ZoneMap
from nowcast.frames.derive import Frames
from nowcast.frames.grids import Forecast, ZoneBounds
from nowcast.models.issuer import Prediction

LEVELS = ("far below", "below", "usual", "above", "far above")
_PARTIAL = 0.99  # a zone with less of its usual area reporting is partial


@dataclass(frozen=True)
class Readings:
    """Arrays are (hours, places). Hidden places hold their pooled share, so show only `shown`."""

    value: Floats
    hidden: Mask
    usual: Floats
    floor: Floats  # a usual value under this is hidden too
    lower: Floats | None = None
    upper: Floats | None = None
    partial: Mask | None = None

    def shown(self) -> dict[str, Floats]:
        numbers = {"value": self.value, "lower": self.lower, "upper": self.upper}
        shown = {name: np.where(self.hidden, np.nan, one) for name, one in numbers.items() if one is not None}
        return {**shown, "usual": np.where(self.usual < self.floor, np.nan, self.usual), "ratio": self.ratio}

    @property
    def ratio(self) -> Floats:
        """The value over the usual. A place that is usually hidden counts as usually at the threshold."""
        reference = np.maximum(self.usual, self.floor)
        return np.asarray(self.value / np.where((reference > 0) & ~self.hidden, reference, np.nan))

    def steps(self, far: float) -> Floats:
        """The level as -2 to 2. `far` is the ratio from which a place is far above the usual."""
        ratio = self.ratio
        return np.where(np.isnan(ratio), np.nan, np.digitize(ratio, far ** np.array([-1, -0.5, 0.5, 1])) - 2)

    def levels(self, far: float) -> NDArray[np.object_]:
        """The level as one of LEVELS, or None."""
        return np.array([*LEVELS, None]).take(np.nan_to_num(self.steps(far) + 2, nan=len(LEVELS)).astype(int))

    def statuses(self) -> NDArray[np.str_]:
        partial = np.zeros_like(self.hidden) if self.partial is None else self.partial
        return np.select([np.isnan(self.value), self.hidden, partial], ["missing", "hidden", "partial"], "ok")

    def summed(self, shares: sparse.csr_array) -> "Readings":
        """Totals over the cells that have a value. `shares` is (zones, places).

        Hidden cells add their pooled share, so a total is close to the truth and holds no hidden count.
        """
        seen = np.isfinite(self.value)

        def add(cells: Floats | Mask) -> Floats:
            return np.asarray(shares @ cells.T.astype(float)).T

        def total(cells: Floats) -> Floats:
            return np.where(add(seen) > 0, add(np.where(seen, cells, 0)), np.nan)

        has_usual = np.isfinite(self.usual)
        usual = np.where(has_usual, self.usual, self.value)  # a new cell is neither above nor below
        usually_shown = add(seen & (self.usual >= self.floor)) > 0
        return Readings(
            value=total(self.value),
            hidden=(add(seen & ~self.hidden) == 0) & (add(seen) > 0),
            usual=np.where(add(seen & has_usual) > 0, total(usual), np.nan),
            floor=np.where(usually_shown, 0, total(self.floor)),
            lower=None if self.lower is None else total(self.lower),
            upper=None if self.upper is None else total(self.upper),
            partial=add(seen) < _PARTIAL * add(seen | has_usual),
        )


def fits(forecast: Forecast, frames: Frames) -> bool:
    """Whether it was made for today's grid and unit."""
    return (forecast.value.shape[1:], forecast.unit) == (frames.city.grid.shape, frames.unit)


def zone_bounds(zones: ZoneMap, prediction: Prediction) -> ZoneBounds | None:
    """For `Forecast.zone_bounds`. The prediction must be fresh from the issuer, with its joint draws."""
    if not len(zones):
        return None
    totals = prediction.total(zones.matrix)
    return ZoneBounds(zones.version, totals.lower, totals.upper)


def forecast_cells(forecast: Forecast, horizons: slice, usual: Floats, floor: Floats) -> Readings:
    shape = len(forecast.hours), -1
    hidden = forecast.hidden.reshape(shape)[horizons]
    value, lower, upper = (
        grids.reshape(shape)[horizons] for grids in (forecast.value, forecast.lower, forecast.upper)
    )
    return Readings(value, hidden, usual, floor, lower, upper)


def forecast_zones(forecast: Forecast, horizons: slice, cells: Readings, zones: ZoneMap) -> Readings:
    """If the zones have changed since the forecast, its cells' bounds are added up: too wide, but safe."""
    totals, bounds = cells.summed(zones.matrix), forecast.zone_bounds
    if bounds is None or bounds.zones_version != zones.version:
        return totals
    return with_bounds(totals, (bounds.lower[horizons], bounds.upper[horizons]))


def with_bounds(totals: Readings, bounds: tuple[Floats, Floats]) -> Readings:
    """`bounds` in place of the totals' own, except where they are NaN."""
    lower, upper = np.minimum(bounds[0], totals.value), np.maximum(bounds[1], totals.value)
    lower, upper = np.where(np.isnan(lower), np.array([totals.lower, totals.upper]), [lower, upper])
    return replace(totals, lower=lower, upper=upper)
