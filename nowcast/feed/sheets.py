"""Frames and forecasts in the one shape that every file format is written from: a sheet per hour."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nowcast.arrays import Floats, Ints, Mask
from nowcast.frames.derive import Frames
from nowcast.frames.grids import Forecast, Frame
from nowcast.hours import time_of

STATUSES = ("ok", "hidden", "missing")
Details = dict[str, str | int]


@dataclass(frozen=True)
class Sheet:
    hour: int
    grids: dict[str, Floats]  # `value` and its bounds, NaN where hidden or missing
    status: Ints  # positions in STATUSES
    details: Details


@dataclass(frozen=True)
class Sheets:
    """`sheets` can be read once."""

    frames: Frames  # whose they are
    hours: range
    sheets: Iterable[Sheet]

    def batches(self, cells: int) -> Iterator[list[Sheet]]:
        """Whole hours that have about that many cells together."""
        sheets, size = iter(self.sheets), max(cells // self.frames.city.grid.cells, 1)
        return iter(lambda: list(islice(sheets, size)), [])


def sheet(hour: int, hidden: Mask, details: Details, **grids: Floats) -> Sheet:
    status = np.where(np.isnan(grids["value"]), np.int8(2), hidden)
    return Sheet(
        hour, {name: np.where(hidden, np.nan, grid) for name, grid in grids.items()}, status, details
    )


def frame_details(frame: Frame) -> Details:
    return {"unit": frame.unit, "revision": frame.revision, "flags": " ".join(frame.flags)}


def forecast_details(forecast: Forecast) -> Details:
    return {
        "model_version": forecast.model_version,
        "model": forecast.model,
        "issued": time_of(forecast.hour, forecast.minutes).isoformat(),
        "unit": forecast.unit,
        "flags": " ".join(forecast.flags),
    }


def frame_sheets(frames: Frames, hours: range) -> Sheets:
    sheets = (sheet(one.hour, one.hidden, frame_details(one), value=one.values) for one in frames.span(hours))
    return Sheets(frames, hours, sheets)


def forecast_sheets(frames: Frames, forecast: Forecast) -> Sheets:
    hours = zip(forecast.hours, forecast.hidden, forecast.value, forecast.lower, forecast.upper, strict=True)
    sheets = (
        sheet(hour, hidden, forecast_details(forecast), value=value, lower=lower, upper=upper)
        for hour, hidden, value, lower, upper in hours
    )
    return Sheets(frames, forecast.hours, sheets)
