"""Rows that are left out, and why."""

from collections import Counter

import polars as pl


class Reason:  # not an Enum, whose members Polars would give a column type of their own
    """Why a record is left out. Each is a metric's label, so none holds anything of the record."""

    LATE = "late"
    REPEAT = "repeated id"
    FUTURE = "stamped in the future"
    STRAY = "stamped far from the other rows"
    UNREADABLE_TIME = "unreadable time"
    CLOCK_CHANGE = "local time repeated or skipped by a clock change"
    NO_SITE = "no site"
    NO_SITE_OR_POSITION = "no site or position"
    UNKNOWN_SITE = "unknown site"
    MISPLACED_MAST = "mast is at (0, 0) or far from the grid"
    SWAPPED = "lon and lat are swapped"
    OUTSIDE = "position is outside the city"
    NO_DEVICE = "no device"
    NO_VALUE = "no value"
    NOT_FINITE = "value is not a finite number"
    NEGATIVE = "negative value"
    UNREADABLE_VALUES = "unreadable values"
    EMPTY = "empty message"
    TOO_LARGE = "message is too large"
    NOT_UTF_8 = "not valid UTF-8"
    NOT_JSON = "not valid JSON"
    NOT_AN_OBJECT = "not a JSON object"
    NOT_ARROW = "not valid Arrow IPC"
    NO_KNOWN_COLUMN = "no known column"
    ODD_COLUMN = "a column is not text, numbers or times"
    NO_WEATHER = "no weather"
    UNREADABLE_ISSUE_TIME = "unreadable issue time"
    NOT_A_PARTIAL = "not from an aggregator"


REASONS = frozenset(text for name, text in vars(Reason).items() if name.isupper())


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
    return pl.Series("reason", [None], pl.String).new_from_index(0, rows)
