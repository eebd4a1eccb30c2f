"""Site counts: the record of truth, from which frames are derived."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from nowcast.hours import HOUR_MS, MINUTE_MS

KEY = ("minute", "site")


@dataclass(frozen=True)
class HourCounts:
    """One hour. `table` has `minute` (the slot's start), `site` (a position), `total` and `rows`."""

    hour: int
    table: pl.DataFrame
    sites_version: str
    revision: int = 0
    minutes: int = 60  # how much of the hour is in; under 60 while it runs
    flags: tuple[str, ...] = ()


def count(records: pl.DataFrame, slot_minutes: int) -> dict[int, pl.DataFrame]:
    """Good records as a table of counts per hour."""
    slot_ms = slot_minutes * MINUTE_MS
    counts = records.group_by(
        hour=pl.col("time") // HOUR_MS,
        minute=(pl.col("time") % HOUR_MS // slot_ms * slot_minutes).cast(pl.Int8),
        site="site",
    ).agg(total=pl.col("value").sum(), rows=pl.len().cast(pl.Int64))
    hours = counts.partition_by("hour", as_dict=True, include_key=False)
    return {hour: table for (hour,), table in hours.items()}


def add(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The sum of one hour's tables, in a fixed order of rows."""
    return pl.concat(tables).group_by(KEY).agg(pl.col("total", "rows").sum()).sort(KEY)


def disagreements(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """The slots that both tables hold, with different values. The order of a sum makes no difference."""
    both = new.join(old, on=KEY, suffix="_old")
    same = pl.col("total").is_close(pl.col("total_old"), rel_tol=1e-9) & (
        pl.col("rows") == pl.col("rows_old")
    )
    return both.filter(~same)


def are_equal(old: pl.DataFrame, new: pl.DataFrame) -> bool:
    return len(old) == len(new) == len(new.join(old, on=KEY)) and disagreements(old, new).is_empty()
