"""Weather in the store: a file per month, with a row per station and stamp."""

import numpy as np
import polars as pl

from nowcast.arrays import Floats
from nowcast.city.weather import QUANTITIES
from nowcast.frames.files import Files
from nowcast.hours import HOUR_MS, time_of


class WeatherStore:
    def __init__(self, files: Files) -> None:
        self._files = files

    def write(self, records: pl.DataFrame) -> None:
        """The caller holds the store's lock. A station's later report of a stamp replaces the earlier."""
        records = records.with_columns(pl.col("time").cast(pl.Datetime("ms", "UTC")))
        for (month,), new in records.group_by(pl.col("time").dt.strftime("%Y-%m").alias("month")):
            name = f"weather/observed/{month}.parquet"
            stored = self._files.read_table(name)
            merged = pl.concat([stored[0], new]) if stored else new
            merged = merged.unique(["time", "station"], keep="last").sort("time", "station")
            self._files.write_table(name, merged, {})

    def observed(self, hours: range) -> Floats:
        """(hours, quantities), averaged over the stations."""
        values = np.full((len(hours), len(QUANTITIES)), np.nan, np.float32)
        for month in {f"{time_of(hour):%Y-%m}" for hour in hours}:
            if stored := self._files.read_table(f"weather/observed/{month}.parquet"):
                hourly = (
                    stored[0].group_by(hour=pl.col("time").dt.epoch("ms") // HOUR_MS).agg(_across_stations())
                )
                hourly = hourly.filter(pl.col("hour").is_between(hours.start, hours.stop - 1))
                values[hourly["hour"].to_numpy() - hours.start] = hourly.select(*QUANTITIES).to_numpy()
        return values


def _across_stations() -> list[pl.Expr]:
    wind = pl.col("wind_direction_deg").radians()
    means = {name: pl.col(name).mean() for name in QUANTITIES}
    means["wind_direction_deg"] = pl.arctan2(wind.sin().mean(), wind.cos().mean()).degrees() % 360
    means["precipitation_type"] = pl.col("precipitation_type").max()
    return [mean.alias(name) for name, mean in means.items()]
