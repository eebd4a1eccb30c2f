"""Forecasts in the store: a file per issue time."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
import polars as pl

from nowcast.frames.files import Files
from nowcast.frames.grids import Forecast, ZoneBounds
from nowcast.hours import DAY_HOURS, HOUR_MS, hour_of, time_of

Issue = tuple[int, int]  # the hour of horizon 1, and how many minutes of it had been seen
_GRIDS = ["value", "lower", "upper", "hidden"]


class ForecastStore:
    def __init__(self, files: Files) -> None:
        self._files = files

    def write(self, forecast: Forecast) -> None:
        horizon, row, col = np.indices(forecast.value.shape, np.int32).reshape(3, -1)
        time_ms = (forecast.hour + horizon.astype(np.int64)) * HOUR_MS
        table = pl.DataFrame(
            {
                "time": pl.Series(time_ms).cast(pl.Datetime("ms", "UTC")),
                "horizon": horizon + 1,
                "row": row,
                "col": col,
                **{name: getattr(forecast, name).ravel() for name in _GRIDS},
            }
        )
        details = {key: getattr(forecast, key) for key in ("unit", "model", "model_version", "flags")}
        if bounds := forecast.zone_bounds:
            details["zone_bounds"] = bounds.zones_version, bounds.lower.tolist(), bounds.upper.tolist()
        name = _name(forecast.hour, forecast.minutes)
        self._files.write_table(name, table, {**details, "shape": forecast.value.shape}, "lz4")

    def read(self, hour: int, minutes: int = 0) -> Forecast | None:
        """The forecast that was issued `minutes` into `hour`."""
        stored = self._files.read_table(_name(hour, minutes), _GRIDS)
        if stored is None:
            return None
        table, details = stored
        shape, details["flags"] = details.pop("shape"), tuple(details["flags"])
        details.update({name: table[name].to_numpy().reshape(shape) for name in _GRIDS})
        if "zone_bounds" in details:
            version, lower, upper = details["zone_bounds"]
            details["zone_bounds"] = ZoneBounds(version, np.array(lower, float), np.array(upper, float))
        return Forecast(hour, minutes, **details)

    def delete_before(self, hour: int) -> int:
        """Delete the UTC days that ended by `hour`, and say how many there were."""
        return self._files.delete_days_before("forecasts", hour)

    def issue_times(self) -> Iterator[Issue]:
        """The hour and minutes of every stored forecast, newest first."""
        for day in reversed(self._files.names("forecasts")):
            for name in reversed(self._files.names(f"forecasts/{day}")):
                yield _issue(day, name)

    def stamps(self, hours: range) -> dict[Issue, str]:
        """The forecasts issued on the UTC days of `hours`. A stamp changes when its file does."""
        days = {f"{time_of(hour):%Y-%m-%d}" for hour in (*hours[::DAY_HOURS], *hours[-1:])}
        return {
            _issue(day, name): stamp
            for day in days
            for name, stamp in self._files.stamps(f"forecasts/{day}").items()
        }


def _issue(day: str, name: str) -> Issue:
    time = datetime.fromisoformat(f"{day}T{name.removesuffix('.parquet')}Z")
    return hour_of(time), time.minute


def _name(hour: int, minutes: int) -> str:
    return f"forecasts/{time_of(hour, minutes):%Y-%m-%d/%H%M}.parquet"
