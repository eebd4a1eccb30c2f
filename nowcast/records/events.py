"""The operator's calendar: known events, and periods whose data is bad."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from nowcast.arrays import Floats, Mask
from nowcast.city.file import City
from nowcast.city.names import plain_names
from nowcast.errors import NowcastError
from nowcast.hours import DAY_HOURS, HOUR_MS
from nowcast.records.tables import read_table
from nowcast.records.times import parse_times, serial_date_hint

MAX_PERIOD_HOURS = 366 * DAY_HOURS
_BAD = re.compile(r"bad(?:[ _-](?:data|period))?\s*(?:$|[:(])|outage\b", re.IGNORECASE)


@dataclass(frozen=True)
class Period:
    hours: range
    share: Floats  # (rows, cols): how much of each cell it covers
    is_bad: bool


@dataclass(frozen=True)
class KnownPeriods:
    periods: list[Period] = field(default_factory=list)

    def events(self, hours: range) -> Mapping[int, Floats]:
        return self._shares(hours, bad=False)

    def bad(self, hours: range) -> Mapping[int, Mask]:
        return {hour: share > 0 for hour, share in self._shares(hours, bad=True).items()}

    def _shares(self, hours: range, bad: bool) -> dict[int, Floats]:
        shares: dict[int, Floats] = {}
        for period in self.periods:
            if period.is_bad == bad:
                for hour in range(max(hours.start, period.hours.start), min(hours.stop, period.hours.stop)):
                    shares[hour] = np.maximum(shares[hour], period.share) if hour in shares else period.share
        return shares


def read_periods(city: City) -> KnownPeriods:
    """A row lasts from `time` to `end`, or one hour. One with no `zone` covers the city."""
    path = city.events.file
    if path is None:
        return KnownPeriods()
    table = pl.concat(read_table(path, ["time", "label"], ["zone", "end"], times=["time", "end"]))
    absent = [pl.lit(None, pl.String).alias(name) for name in ("zone", "end") if name not in table.columns]
    table = table.with_columns(absent)
    texts = pl.DataFrame([plain_names(table[name]).fill_null("") for name in ("zone", "label")])
    shares = _zone_shares(path, city, set(texts["zone"]))
    periods = []
    starts, ends = (_times(path, table[name], city.timezone) for name in ("time", "end"))
    for number, (start, end, (zone, label)) in enumerate(zip(starts, ends, texts.rows(), strict=True), 1):
        if start is None:
            raise NowcastError(f"{path}: row {number} has no time; add it.")
        end = start + 1 if end is None else end
        if not 0 < end - start <= MAX_PERIOD_HOURS * HOUR_MS:
            raise NowcastError(f"{path}: row {number} must end after its time, within a year; correct it.")
        hours = range(start // HOUR_MS, -(-end // HOUR_MS))
        periods.append(Period(hours, shares[zone], bool(_BAD.match(label))))
    return KnownPeriods(periods)


def _times(path: Path, column: pl.Series, timezone: str) -> list[int | None]:
    if column.null_count() == len(column):
        return [None] * len(column)
    parsed = parse_times(column, timezone)
    wrong = parsed["time"].is_null() & (column.cast(pl.String).str.strip_chars().fill_null("") != "")
    if wrong.any():
        row = wrong.arg_true()[0]
        fix = serial_date_hint(column[row]) or "; write it like 2024-05-01T19:00+02:00"
        raise NowcastError(
            f"{path}: row {row + 1} has {column.name} {column[row]!r} ({parsed['reason'][row]}){fix}."
        )
    return parsed["time"].to_list()


def _zone_shares(path: Path, city: City, names: set[str]) -> dict[str, Floats]:
    shares: dict[str, Floats] = {"": np.ones(city.grid.shape, np.float32)}
    if names - {""}:
        from nowcast.city.zones import load_zones

        zones = load_zones(city)
        for name in names - {""}:
            if name not in zones.names:
                raise NowcastError(
                    f"{path} names the zone {name!r}, which zones.file does not put on the grid; "
                    "correct it, or leave it empty for the whole city."
                )
            row = zones.matrix[[zones.index(name)]].toarray()
            shares[name] = row.reshape(city.grid.shape).clip(max=1).astype(np.float32)
    return shares
