"""A city's feed in a notebook. Everything here is as published: after the privacy gate, and calibrated.

>>> feed = Feed("city.toml")
>>> feed.frames("2024-02-05", "2024-02-06").value.mean("time").plot()
"""

from contextlib import suppress
from pathlib import Path

import geopandas
import numpy as np
import polars as pl
import xarray

from nowcast.city.file import load_city
from nowcast.feed import exports
from nowcast.feed.ranges import Time, parse_time, stored_between
from nowcast.feed.rasters import to_dataset
from nowcast.feed.reader import NotFoundError, Reader
from nowcast.feed.sheets import forecast_sheets, frame_sheets
from nowcast.feed.tables import cell_rows
from nowcast.frames.derive import Frames
from nowcast.frames.grids import Forecast
from nowcast.hours import time_of
from nowcast.inputs import stored_hours
from nowcast.models.protocol import MAX_HORIZON


class Feed:
    """Reads the city's store. A range runs from `start` up to `end`, and is all that is stored by default.

    Times are datetimes or ISO 8601; without an offset they are the city's local time.
    """

    def __init__(self, city_file: str | Path = "city.toml") -> None:
        self.city = load_city(Path(city_file))
        self._reader = Reader(Frames(self.city))

    def frames(self, start: Time | None = None, end: Time | None = None) -> xarray.Dataset:
        """`value` and `status` by `time` (UTC), `y` and `x`."""
        return to_dataset(self.city, list(frame_sheets(self._reader.frames, self._hours(start, end)).sheets))

    def forecast(self, issued: Time | None = None) -> xarray.Dataset:
        """The same with `lower` and `upper`, as published at that time.

        By default it is that of the coming day, which the champion makes now if no worker has.
        """
        return to_dataset(self.city, list(forecast_sheets(self._reader.frames, self._issued(issued)).sheets))

    def cells(self, time: Time | None = None) -> geopandas.GeoDataFrame:
        """One hour's frame, by default the last, with a polygon per cell."""
        frames = self._reader.frames
        hour = stored_hours(frames)[-1] if time is None else parse_time(time, self.city.timezone)[0]
        sheets = frame_sheets(frames, self._hours(time_of(hour), time_of(hour + 1))).sheets
        return _with_shapes(cell_rows(list(sheets)), exports.cell_shapes(self.city.grid))

    def zones(self, start: Time | None = None, end: Time | None = None) -> geopandas.GeoDataFrame:
        """A row per zone and hour: total, density, usual and level."""
        shapes = exports.zone_shapes(self._reader)
        return _with_shapes(
            pl.concat(exports.observed_zone_tables(self._reader, self._hours(start, end))), shapes
        )

    def zone_forecast(self, issued: Time | None = None) -> geopandas.GeoDataFrame:
        """The same with `lower` and `upper`, from the forecast that `forecast` gives."""
        shapes = exports.zone_shapes(self._reader)
        return _with_shapes(exports.forecast_zone_table(self._reader, self._issued(issued)), shapes)

    def _hours(self, start: Time | None, end: Time | None) -> range:
        return stored_between(start, end, stored_hours(self._reader.frames), self.city.timezone)

    def _issued(self, time: Time | None) -> Forecast:
        if time is not None:
            return self._reader.forecast(parse_time(time, self.city.timezone))
        with suppress(NotFoundError):
            if (published := self._reader.forecast()).hour >= self._reader.closed().stop:
                return published
        from nowcast.feed.rolling import forecast_now

        return forecast_now(self._reader.frames, MAX_HORIZON)


def _with_shapes(table: pl.DataFrame, shapes: geopandas.GeoSeries) -> geopandas.GeoDataFrame:
    rows = table.with_columns(pl.col("time").str.to_datetime(time_zone="UTC")).to_pandas()
    return geopandas.GeoDataFrame(rows, geometry=shapes.array[np.arange(len(table)) % len(shapes)])
