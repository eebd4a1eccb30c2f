"""Signalling records: one set of checks for files and for messages.

A good record has `time` in epoch milliseconds, `site` as a position in the site table, and a `value`
or, in an `events` feed, a `device`.
"""

import operator
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

import polars as pl

from nowcast.city.feeds import Columns
from nowcast.city.file import City
from nowcast.city.names import plain_ids
from nowcast.city.sites import Sites
from nowcast.errors import NowcastError
from nowcast.hours import HOUR_MS
from nowcast.records import telecom_italia
from nowcast.records.numbers import parse_numbers
from nowcast.records.rejections import Reason, Rejected, first_reason, no_reasons
from nowcast.records.times import parse_times, serial_date_hint

FUTURE_TOLERANCE_MS = HOUR_MS
_LARGEST_VALUE = 1e30  # so that no sum of values overflows
_Faults = list[tuple[pl.Series, str]]  # the rows that have a fault, and its reason


def feed_columns(city: City) -> Columns:
    return telecom_italia.COLUMNS if city.signalling.format else city.signalling.columns


def check(rows: pl.DataFrame, city: City, sites: Sites, now_ms: int | pl.Series) -> pl.DataFrame:
    """One record out per row in, with a `reason` if it is bad.

    `rows` has `time`, `site` or `lon` and `lat` or all three, and `device` or else any number of values.
    """
    (time, time_reason), (site, place_reason) = parse_times(rows["time"], city.timezone), _places(rows, sites)
    measure, faults = _devices(rows) if city.signalling.kind == "events" else _values(rows)
    if not city.simulated:
        faults.insert(0, (time > now_ms + FUTURE_TOLERANCE_MS, Reason.FUTURE))
    reasons = [pl.lit(reason) for reason in (time_reason, place_reason) if reason.count()]
    reasons += [first_reason((pl.lit(holds), reason)) for holds, reason in faults if holds.any()]
    reason = pl.select(pl.coalesce(reasons)).to_series() if reasons else time_reason
    return pl.DataFrame([time, site, measure, reason.alias("reason")])


def _devices(rows: pl.DataFrame) -> tuple[pl.Series, _Faults]:
    device = rows["device"].cast(pl.String)
    return device, [(device.is_null() | (device == ""), Reason.NO_DEVICE)]


def _values(rows: pl.DataFrame) -> tuple[pl.Series, _Faults]:
    """Their sum. Column by column, it takes a quarter of the time of `sum_horizontal`."""
    numbers = [parse_numbers(one) for one in rows if one.name not in ("time", "site", "lon", "lat")]
    values = [pl.nth(position) for position in range(len(numbers))]
    total, blank, negative = pl.DataFrame(numbers).select(
        value=reduce(operator.add, (one.fill_null(0.0) for one in values)),
        blank=reduce(operator.and_, (one.is_null() for one in values)),
        negative=reduce(operator.or_, (one < 0 for one in values)),
    )
    not_finite = total.abs() > _LARGEST_VALUE  # NaN is the largest
    return total, [(blank, Reason.NO_VALUE), (not_finite, Reason.NOT_FINITE), (negative, Reason.NEGATIVE)]


def _places(rows: pl.DataFrame, sites: Sites) -> pl.DataFrame:
    """`site`, and `reason` where there is none. A row's coordinates count only if it names no site."""
    ids = rows["site"] if "site" in rows.columns else pl.repeat(None, len(rows), eager=True)
    site = sites.positions(ids)
    has_point = "lon" in rows.columns and "lat" in rows.columns
    if not site.has_nulls():
        return pl.DataFrame([site.alias("site"), no_reasons(len(site))])
    unnamed = pl.lit(ids.is_null())
    faults = [(unnamed, Reason.NO_SITE)]
    if has_point:
        lon, lat = (parse_numbers(rows[name]).to_numpy() for name in ("lon", "lat"))
        site = site.zip_with(ids.is_not_null(), sites.locate(lon, lat))
        lost = (site.is_null() & ids.is_null()).to_numpy()
        swapped = lost.copy()
        swapped[lost] = sites.locate(lat[lost], lon[lost]).is_not_null().to_numpy()
        faults = [
            (pl.lit(pl.Series(swapped)), Reason.SWAPPED),
            (unnamed & pl.lit(pl.Series(lon + lat).is_finite()), Reason.OUTSIDE),
            (unnamed, Reason.NO_SITE_OR_POSITION),
        ]
    if sites.misplaced:
        faults.append((pl.lit(plain_ids(ids).is_in(sites.misplaced)), Reason.MISPLACED_MAST))
    reason = first_reason(*faults, (pl.lit(True), Reason.UNKNOWN_SITE))
    return site.to_frame("site").with_columns(reason=pl.when(pl.col("site").is_null()).then(reason))


def read_signalling(
    paths: Sequence[Path], city: City, sites: Sites, rejected: Rejected, now_ms: int
) -> Iterator[pl.DataFrame]:
    """The files' good records, in batches."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise NowcastError("A file is named twice, and would be counted twice; name each file once.")
    for path in paths:
        before = 0
        for rows in (
            telecom_italia.read(path, rejected) if city.signalling.format else _read(path, city, rejected)
        ):
            checked = check(rows, city, sites, now_ms)
            if checked["reason"].count():
                rejected.take(checked["reason"])
                firsts = checked.select("reason").with_row_index().drop_nulls().unique("reason", keep="first")
                for index, reason in firsts.iter_rows():
                    if reason not in rejected.examples:
                        example = _show(rows[index], city) + _hint(rows[index], reason, sites)
                        rejected.examples[reason] = f"{path.name}, row {before + index + 1:,}: {example}"
                checked = checked.filter(pl.col("reason").is_null())
            before += len(rows)
            yield checked.drop("reason")


def _read(path: Path, city: City, rejected: Rejected) -> Iterator[pl.DataFrame]:
    from nowcast.records.tables import read_table

    columns = city.signalling.columns
    places = {columns.site: "site", columns.lon: "lon", columns.lat: "lat"}
    values: tuple[str, ...]
    if city.signalling.kind == "events":
        measures, values = {columns.device: "device"}, ()
    else:
        measures, values = {name: f"value {name}" for name in columns.value}, columns.value
    batches = read_table(
        path,
        [columns.time, *measures],
        list(places),
        numbers=[*values, columns.lon, columns.lat],
        times=[columns.time],
        ids=[columns.device],
        rejected=rejected,
    )
    for rows in batches:
        rows = rows.rename({columns.time: "time", **places, **measures}, strict=False)
        if "site" not in rows.columns and not {"lon", "lat"} <= set(rows.columns):
            raise NowcastError(
                f"{path} has no column {columns.site!r}, nor {columns.lon!r} and {columns.lat!r}; "
                "give their names in signalling.columns."
            )
        yield rows


def _hint(row: pl.DataFrame, reason: str, sites: Sites) -> str:
    if reason == Reason.UNREADABLE_TIME:
        return serial_date_hint(row["time"][0])
    if reason != Reason.UNKNOWN_SITE:
        return ""
    if sites.differ_by_thousands_marks(row["site"]).any():
        return "; it differs from a site's id only by thousands marks, so save both files' ids without them"
    return f"; the city's sites run from {sites.ids[0]} to {sites.ids[-1]}"


def _show(row: pl.DataFrame, city: City) -> str:
    """In a file of events any field may hold a device id, so only its shape is shown."""
    fields = {
        column.name.removeprefix("value "): ("" if column[0] is None else str(column[0])[:40])
        for column in row.drop("device", strict=False)
    }
    if city.signalling.kind != "events":
        return ", ".join(f"{name} {text!r}" for name, text in fields.items())
    shapes = {name: re.sub(r"[^\W\d]", "a", re.sub(r"\d", "9", text)) for name, text in fields.items()}
    return ", ".join(f"{name} shaped like {shape!r}" for name, shape in shapes.items())
