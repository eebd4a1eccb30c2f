"""Weather in the store: observations in a file per month, and forecasts in a file per day."""

import numpy as np
import polars as pl

from nowcast.arrays import Floats
from nowcast.city.weather import QUANTITIES
from nowcast.frames.files import Files
from nowcast.hours import HOUR_MS, time_of

_OBSERVED, _FORECAST = "weather/observed/%Y-%m.parquet", "weather/forecast/%Y-%m-%d.parquet"
_STAMP = pl.Datetime("ms", "UTC")


class WeatherStore:
    def __init__(self, files: Files) -> None:
        self._files = files

    def write(self, records: pl.DataFrame) -> None:
        """The caller holds the store's lock. A station's later value for a stamp replaces the earlier."""
        records = records.with_columns(pl.col("time", "issued").cast(_STAMP))
        self._merge(records.filter(pl.col("issued").is_null()), _OBSERVED, ["time", "station"])
        self._merge(records.drop_nulls("issued"), _FORECAST, ["time", "issued", "station"])

    def observed(self, hours: range) -> Floats:
        """(hours, quantities), averaged over the stations."""
        return _hourly(self._read(_OBSERVED, hours), hours)

    def forecast(self, hours: range, known_ms: int) -> Floats:
        """(hours, quantities): the newest forecasts that had been issued by `known_ms`."""
        known = [
            table.filter(pl.col("issued").dt.epoch("ms") <= known_ms)
            for table in self._read(_FORECAST, hours)
        ]
        return _hourly([_latest(table.sort("issued"), ["time", "station"]) for table in known], hours)

    def newest_ms(self) -> int:
        """The stamp of the last observation, or 0."""
        names = self._files.names("weather/observed")
        stored = self._files.read_table(f"weather/observed/{names[-1]}", ["time"]) if names else None
        return stored[0]["time"].dt.epoch("ms")[-1] if stored else 0

    def _merge(self, records: pl.DataFrame, pattern: str, key: list[str]) -> None:
        for (name,), new in records.group_by(pl.col("time").dt.strftime(pattern).alias("name")):
            stored, new = self._files.read_table(name), new.select(*key, *QUANTITIES)
            merged = _latest(pl.concat([stored[0], new]) if stored else new, key).sort(key)
            if not (stored and merged.equals(stored[0])):
                self._files.write_table(name, merged, {})

    def _read(self, pattern: str, hours: range) -> list[pl.DataFrame]:
        names = {time_of(hour).strftime(pattern) for hour in hours}
        return [stored[0] for name in names if (stored := self._files.read_table(name))]


def _latest(records: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    return records.group_by(key).agg(pl.col(*QUANTITIES).drop_nulls().last())


def _hourly(tables: list[pl.DataFrame], hours: range) -> Floats:
    values = np.full((len(hours), len(QUANTITIES)), np.nan, np.float32)
    if tables:
        hour, amount = pl.col("time").dt.epoch("ms") // HOUR_MS, pl.col("precipitation_mm")
        reports = pl.concat(tables).lazy().with_columns(hour=hour - hours.start)
        reports = reports.filter(pl.col("hour").is_between(0, len(hours) - 1))
        stations = reports.group_by("hour", "station").agg(
            _averages(pl.when(amount.count() > 0).then(amount.sum()))
        )
        hourly = stations.group_by("hour").agg(_averages(amount.mean())).collect()
        values[hourly["hour"].to_numpy()] = hourly.select(*QUANTITIES).to_numpy()
    return values


def _averages(precipitation: pl.Expr) -> list[pl.Expr]:
    wind = pl.col("wind_direction_deg").radians()
    means = {name: pl.col(name).mean() for name in QUANTITIES}
    means["wind_direction_deg"] = pl.arctan2(wind.sin().mean(), wind.cos().mean()).degrees() % 360
    means["precipitation_type"] = pl.col("precipitation_type").max()
    means["precipitation_mm"] = precipitation
    return [mean.alias(name) for name, mean in means.items()]
