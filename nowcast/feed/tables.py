"""Frames and forecasts as tables, with a row per cell and hour."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from nowcast.arrays import Floats, Mask
from nowcast.errors import NowcastError
from nowcast.frames.grids import Forecast, Frame
from nowcast.hours import time_of


def cell_table(hour: int, hidden: Mask, **grids: Floats) -> pl.DataFrame:
    """`time`, `row`, `col`, a column per grid, and a `status` that tells hidden from missing."""
    row, col = np.indices(hidden.shape).reshape(2, -1)
    shown = {name: np.where(hidden, np.nan, grid).ravel() for name, grid in grids.items()}
    table = pl.DataFrame({"row": row, "col": col, **shown}, nan_to_null=True)
    status = (
        pl.when(pl.Series(hidden.ravel()))
        .then(pl.lit("hidden"))
        .when(pl.col("value").is_null())
        .then(pl.lit("missing"))
        .otherwise(pl.lit("ok"))
    )
    return table.select(pl.lit(time_of(hour).isoformat()).alias("time"), pl.all(), status=status)


def frame_table(frame: Frame) -> pl.DataFrame:
    return cell_table(frame.hour, frame.hidden, value=frame.values).with_columns(
        unit=pl.lit(frame.unit), revision=pl.lit(frame.revision), flags=pl.lit(" ".join(frame.flags))
    )


def forecast_table(forecast: Forecast) -> pl.DataFrame:
    hours = zip(forecast.hours, forecast.hidden, forecast.value, forecast.lower, forecast.upper, strict=True)
    tables = [
        cell_table(hour, hidden, value=value, lower=lower, upper=upper)
        for hour, hidden, value, lower, upper in hours
    ]
    return pl.concat(tables).with_columns(
        model_version=pl.lit(forecast.model_version),
        model=pl.lit(forecast.model),
        issued=pl.lit(time_of(forecast.hour, forecast.minutes).isoformat()),
        unit=pl.lit(forecast.unit),
        flags=pl.lit(" ".join(forecast.flags)),
    )


def write_tables(tables: Iterable[pl.DataFrame], path: Path) -> None:
    writers = {".csv": pl.DataFrame.write_csv, ".parquet": pl.DataFrame.write_parquet}
    if path.suffix not in writers:
        raise NowcastError(f"{path} names no known format; end it in {' or '.join(writers)}.")
    writers[path.suffix](pl.concat(tables), path)  # type: ignore[operator]
