"""Frames and forecasts as files. The extension picks the format."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import polars as pl

from nowcast.city.grid import Grid
from nowcast.city.paths import check_output, replacing
from nowcast.errors import NowcastError
from nowcast.feed.rasters import write_geotiff, write_netcdf
from nowcast.feed.reader import Reader
from nowcast.feed.readings import Readings
from nowcast.feed.sheets import Details, Sheets, forecast_details, forecast_sheets, frame_sheets
from nowcast.feed.tables import SHAPE_FORMATS, cell_tables, hourly_rows, write_tables
from nowcast.frames.grids import Forecast
from nowcast.hours import DAY_HOURS
from nowcast.progress import Report, unreported

if TYPE_CHECKING:
    import geopandas

_Part = TypeVar("_Part")
_RASTERS = {".tif": write_geotiff, ".tiff": write_geotiff, ".nc": write_netcdf}
MAX_GEOTIFF_HOURS = 32 * DAY_HOURS  # readers load every band of a tile at once
MAX_GEOJSON_FEATURES = 5_000_000  # about 2 GB, which readers load whole


def format_of(path: Path, by_zone: bool) -> str:
    return check_output(path, SHAPE_FORMATS if by_zone else (*SHAPE_FORMATS, *_RASTERS))


def export_frames(
    reader: Reader, hours: range, path: Path, by_zone: bool = False, report: Report = unreported
) -> None:
    if not by_zone:
        product = frame_sheets(reader.frames, hours)
        _write_cells(
            replace(product, sheets=_reporting(report, "Writing hours", product.sheets, len(hours))), path
        )
    elif reader.frames.raw:
        raise NowcastError("Zone totals are made only from published frames; leave out --raw or --zones.")
    else:
        days = _reporting(
            report, "Writing days", observed_zone_tables(reader, hours), len(hours[::DAY_HOURS])
        )
        _check_features(format_of(path, by_zone), len(hours) * len(reader.zones))
        write_tables(days, path, zone_shapes(reader))


def export_forecast(reader: Reader, forecast: Forecast, path: Path, by_zone: bool = False) -> None:
    if by_zone:
        shapes = zone_shapes(reader)
        write_tables([forecast_zone_table(reader, forecast)], path, shapes)
    else:
        _write_cells(forecast_sheets(reader.frames, forecast), path)


def cell_shapes(grid: Grid) -> "geopandas.GeoSeries":
    import geopandas

    return geopandas.GeoSeries(grid.boxes(), crs=grid.crs)


def zone_shapes(reader: Reader) -> "geopandas.GeoSeries":
    import geopandas

    if not len(reader.zones):
        raise NowcastError(f"{reader.city.name} has no zones; name a polygon file in zones.file.")
    return geopandas.GeoSeries(reader.zones.shapes, crs=reader.city.grid.crs)


def observed_zone_tables(reader: Reader, hours: range) -> Iterator[pl.DataFrame]:
    for start in hours[::DAY_HOURS]:
        day = range(start, min(start + DAY_HOURS, hours.stop))
        span = reader.span(day, reader.all_zones(), forecasts_from=day.stop)
        details: list[Details] = [
            {"unit": reader.frames.unit, "revision": note.revision, "flags": " ".join(note.flags)}
            for note in filter(None, span.notes)
        ]
        yield _zone_table(reader, day, span.observed, details)


def forecast_zone_table(reader: Reader, forecast: Forecast) -> pl.DataFrame:
    details = [forecast_details(forecast)] * len(forecast.hours)
    return _zone_table(reader, forecast.hours, reader.zone_totals(forecast), details)


def _zone_table(reader: Reader, hours: range, totals: Readings, details: list[Details]) -> pl.DataFrame:
    zones, shown = reader.zones, totals.shown()
    columns = {
        "zone": pl.Series(zones.names * len(hours), dtype=pl.String),
        **{name: numbers.ravel() for name, numbers in shown.items()},
        "per_km2": (shown["value"] / zones.areas_km2).ravel(),
        "level": pl.Series(totals.levels(reader.city.zones.alert_ratio).ravel().tolist(), dtype=pl.String),
        "status": totals.statuses().ravel(),
    }
    return hourly_rows(hours, details, pl.DataFrame(columns, nan_to_null=True))


def _write_cells(product: Sheets, path: Path) -> None:
    suffix, grid, hours = format_of(path, by_zone=False), product.frames.city.grid, len(product.hours)
    if _RASTERS.get(suffix) is write_geotiff and hours > MAX_GEOTIFF_HOURS:
        raise NowcastError(
            f"A GeoTIFF holds up to {MAX_GEOTIFF_HOURS} hours, not {hours:,}; narrow the range, or use .nc."
        )
    _check_features(suffix, hours * grid.cells)
    with replacing(path, private=product.frames.raw) as draft:
        if suffix in _RASTERS:
            _RASTERS[suffix](product, draft)
        else:
            write_tables(cell_tables(product), draft, None if suffix == ".csv" else cell_shapes(grid))


def _reporting(report: Report, stage: str, parts: Iterable[_Part], count: int) -> Iterator[_Part]:
    for done, part in enumerate(parts, 1):
        yield part
        report(stage, done, count)


def _check_features(suffix: str, features: int) -> None:
    if suffix == ".geojson" and features > MAX_GEOJSON_FEATURES:
        raise NowcastError(
            f"GeoJSON holds up to {MAX_GEOJSON_FEATURES:,} features, not {features:,}; "
            "narrow the range, or use .parquet."
        )
