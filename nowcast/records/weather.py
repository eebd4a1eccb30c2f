"""Weather records: one set of checks for files and for messages."""

from collections import Counter
from pathlib import Path

import polars as pl

from nowcast.city.weather import QUANTITIES
from nowcast.errors import NowcastError
from nowcast.records.numbers import parse_numbers
from nowcast.records.signalling import keep_good
from nowcast.records.tables import read_table
from nowcast.records.times import parse_times


def check_weather(rows: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """One row out per row in: `time` (epoch ms), `station`, every quantity, and a `reason` if it is bad."""
    rows = rows.with_columns(
        pl.lit(None).alias(name) for name in ("time", "station", *QUANTITIES) if name not in rows.columns
    )
    checked = parse_times(rows["time"], timezone).with_columns(
        rows["station"].cast(pl.String).fill_null(""), *(parse_numbers(rows[name]) for name in QUANTITIES)
    )
    impossible = [
        pl.when(~pl.col(name).is_between(*limits)).then(pl.lit(f"impossible {name}"))
        for name, limits in QUANTITIES.items()
    ]
    return checked.with_columns(reason=pl.coalesce("reason", *impossible))


def read_weather(path: Path, timezone: str, rejected: Counter[str]) -> pl.DataFrame:
    batches = list(
        read_table(
            path, ["time"], ["station", *QUANTITIES], numbers=[*QUANTITIES], times=["time"], rejected=rejected
        )
    )
    if not batches or QUANTITIES.keys().isdisjoint(batches[0].columns):
        raise NowcastError(f"{path} holds no weather; name its columns from: {', '.join(QUANTITIES)}.")
    return keep_good(check_weather(pl.concat(batches), timezone), rejected)
