"""Frames and forecasts as files. The extension picks the format."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from nowcast.city.grid import Grid
from nowcast.errors import NowcastError
from nowcast.feed.rasters import write_geotiff, write_netcdf
from nowcast.feed.sheets import Details, Sheets, forecast_details
from nowcast.feed.tables import SHAPE_FORMATS, check_format, replacing, sheet_table, write_tables
from nowcast.frames.grids import Forecast
from nowcast.hours import DAY_HOURS, time_of

if TYPE_CHECKING:
    import geopandas

    from nowcast.feed.reader import Reader
    from nowcast.feed.readings import Readings

_RASTERS = {".tif": write_geotiff, ".tiff": write_geotiff, ".nc": write_netcdf}
CELL_FORMATS = (*SHAPE_FORMATS, *_RASTERS)
MAX_GEOTIFF_HOURS = 32 * DAY_HOURS  # readers load every band of a tile at once
MAX_GEOJSON_FEATURES = 5_000_000  # about 2 GB, which readers load whole


def export_cells(product: Sheets, path: Path) -> None:
    suffix, grid, hours = check_format(path, CELL_FORMATS), product.frames.city.grid, len(product.hours)
    if _RASTERS.get(suffix) is write_geotiff and hours > MAX_GEOTIFF_HOURS:
        raise NowcastError(
            f"A GeoTIFF holds up to {MAX_GEOTIFF_HOURS} hours, not {hours:,}; narrow the range, or use .nc."
        )
    _check_features(suffix, hours * grid.cells)
    with replacing(path, private=product.frames.raw) as draft:
        if suffix in _RASTERS:
            _RASTERS[suffix](product, draft)
        else:
            write_tables(
                map(sheet_table, product.sheets), draft, None if suffix == ".csv" else cell_shapes(grid)
            )


def export_zones(reader: "Reader", hours: range, path: Path) -> None:
    _check_features(path.suffix.lower(), len(hours) * len(reader.zones))
    write_tables(observed_zone_tables(reader, hours), path, zone_shapes(reader))


def export_zone_forecast(reader: "Reader", forecast: Forecast, path: Path) -> None:
    shapes = zone_shapes(reader)
    write_tables([forecast_zone_table(reader, forecast)], path, shapes)


def cell_shapes(grid: Grid) -> "geopandas.GeoSeries":
    import geopandas

    return geopandas.GeoSeries(grid.boxes(), crs=grid.crs)


def zone_shapes(reader: "Reader") -> "geopandas.GeoSeries":
    import geopandas

    if not len(reader.zones):
        raise NowcastError(f"{reader.city.name} has no zones; name a polygon file in zones.file.")
    return geopandas.GeoSeries(reader.zones.shapes, crs=reader.city.grid.crs)


def observed_zone_tables(reader: "Reader", hours: range) -> Iterator[pl.DataFrame]:
    for start in hours[::DAY_HOURS]:
        day = range(start, min(start + DAY_HOURS, hours.stop))
        span = reader.span(day, reader.all_zones(), forecasts_from=day.stop)
        details: list[Details] = [
            {"unit": reader.frames.unit, "revision": note.revision, "flags": " ".join(note.flags)}
            for note in filter(None, span.notes)
        ]
        yield zone_table(reader, day, span.observed, details)


def forecast_zone_table(reader: "Reader", forecast: Forecast) -> pl.DataFrame:
    details = [forecast_details(forecast)] * len(forecast.hours)
    return zone_table(reader, forecast.hours, reader.zone_totals(forecast), details)


def zone_table(reader: "Reader", hours: range, totals: "Readings", details: list[Details]) -> pl.DataFrame:
    """A row per hour and zone, with the `details` of each hour."""
    zones, shown = reader.zones, totals.shown()
    hour = np.repeat(np.arange(len(hours)), len(zones))
    columns = {
        "time": pl.Series([time_of(one).isoformat() for one in hours]).gather(hour),
        "zone": pl.Series(zones.names * len(hours), dtype=pl.String),
        **{name: numbers.ravel() for name, numbers in shown.items()},
        "per_km2": (shown["value"] / zones.areas_km2).ravel(),
        "level": pl.Series(totals.levels(reader.city.zones.alert_ratio).ravel().tolist(), dtype=pl.String),
        "status": totals.statuses().ravel(),
    }
    return pl.DataFrame(columns, nan_to_null=True).hstack(pl.DataFrame(details)[hour])


def _check_features(suffix: str, features: int) -> None:
    if suffix == ".geojson" and features > MAX_GEOJSON_FEATURES:
        raise NowcastError(
            f"GeoJSON holds up to {MAX_GEOJSON_FEATURES:,} features, not {features:,}; "
            "narrow the range, or use .parquet."
        )
