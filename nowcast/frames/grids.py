"""The two things that the service publishes: frames and forecasts."""

from dataclasses import dataclass

from nowcast.arrays import Floats, Mask
from nowcast.city.feeds import Unit


@dataclass(frozen=True)
class Frame:
    """One hour on the grid, after the privacy gate."""

    hour: int
    slots: Floats  # (slots, rows, cols): the hour so far, at the end of each slot that is in
    hidden: Mask  # (rows, cols): these cells hold a pooled share, which models use and nobody is shown
    unit: Unit
    revision: int = 0
    minutes: int = 60  # how much of the hour is in; under 60 while it runs
    flags: tuple[str, ...] = ()

    @property
    def values(self) -> Floats:
        values: Floats = self.slots[-1]
        return values


@dataclass(frozen=True)
class ZoneBounds:
    """The interval of each zone's total, which cannot be worked out from the cells' own intervals."""

    zones_version: str
    lower: Floats  # (horizons, zones)
    upper: Floats


@dataclass(frozen=True)
class Forecast:
    """Horizon 1 is `hour`, the one after the last closed frame. Arrays are (horizons, rows, cols)."""

    hour: int
    minutes: int  # how much of `hour` had been seen; with it, the issue time
    value: Floats
    lower: Floats
    upper: Floats
    hidden: Mask
    unit: Unit
    model: str
    model_version: str  # the registry's version, or "baseline"
    flags: tuple[str, ...] = ()
    zone_bounds: ZoneBounds | None = None

    @property
    def hours(self) -> range:
        return range(self.hour, self.hour + len(self.value))
