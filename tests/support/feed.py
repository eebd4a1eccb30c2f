"""Filling a store with known grids, and publishing from it."""

import shlex

import numpy as np
import polars as pl
from typer.testing import CliRunner

from nowcast.cli.main import app
from nowcast.feed.rolling import forecast_now
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import store_records
from nowcast.hours import HOUR_MS
from nowcast.records.sites import load_sites


def cli(command):
    """Run a command in this process, and return what it printed."""
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def store_grids(city, start, grids, replace=False):
    """`grids` is (hours, rows, cols), or (hours, sites). A NaN has no row."""
    counts = np.reshape(grids, (len(grids), -1)).astype(float)
    hour, site = np.nonzero(np.isfinite(counts))
    records = {"time": (start + hour) * HOUR_MS, "site": site.astype(np.int32), "value": counts[hour, site]}
    store_records(city, load_sites(city), [pl.DataFrame(records)], replace)


def publish_forecast(city):
    frames = Frames(city)
    forecast = forecast_now(frames, 24)
    frames.store.forecasts.write(forecast)
    return forecast
