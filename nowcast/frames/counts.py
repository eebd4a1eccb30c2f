"""Site counts: the record of truth, from which frames are derived."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from nowcast.arrays import Floats, Ints

KEY = ("minute", "site")
PARTIAL = "partial"
SPLIT_DEVICES = "split-devices"


@dataclass(frozen=True)
class HourCounts:
    """One hour. `table` has `minute` (a slot's start), `site` (a position), `total`, `rows`, `from_file`.

    `total` is the sum of the slot's values. For events, it is the devices whose last sighting in the
    hour, up to the slot's end, was at the site.
    """

    hour: int
    table: pl.DataFrame
    sites_version: str
    revision: int = 0
    minutes: int = 60  # how much of the hour is in, in whole slots; under 60 while it runs
    flags: tuple[str, ...] = ()
    sources: Mapping[str, int] = field(default_factory=dict)  # the rows that came from each partition


def as_table(totals: Floats | Ints, rows: Ints, slot_minutes: int) -> pl.DataFrame:
    """Arrays of (slots, sites) as a table of counts."""
    place = np.flatnonzero((rows != 0) | (totals != 0))
    slot = place // rows.shape[1]
    return pl.DataFrame(  # from a list, as a dict takes longer than the counting
        [
            pl.Series("minute", (slot * slot_minutes).astype(np.int8)),
            pl.Series("site", (place - slot * rows.shape[1]).astype(np.int32)),
            pl.Series("total", totals.ravel()[place].astype(np.float64, copy=False)),
            pl.Series("rows", rows.ravel()[place].astype(np.int64, copy=False)),
        ]
    )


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
