"""Rows that are left out, and why."""

from collections import Counter

import polars as pl

LATE = "late"
FUTURE = "stamped in the future"
STRAY = "stamped far from the other rows"


class Rejected(Counter[str]):
    """Rows by reason, with an example of each reason where one is known."""

    def __init__(self) -> None:
        super().__init__()
        self.examples: dict[str, str] = {}

    def take(self, reasons: pl.Series) -> None:
        self.update(dict(reasons.drop_nulls().value_counts().iter_rows()))


def first_reason(*faults: tuple[pl.Expr, str]) -> pl.Expr:
    """The reason of the first fault that holds, or null."""
    return pl.coalesce(pl.when(holds).then(pl.lit(reason)) for holds, reason in faults)


def no_reasons(rows: int) -> pl.Series:
    return pl.Series("reason", dtype=pl.String).clear(rows)
