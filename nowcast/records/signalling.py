"""Signalling records: one set of checks for files and for messages."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from nowcast.city.feeds import Columns
from nowcast.city.file import City
from nowcast.city.sites import Sites
from nowcast.errors import NowcastError
from nowcast.records.numbers import parse_numbers
from nowcast.records.tables import BATCH_ROWS, read_table
from nowcast.records.times import parse_times

_TELECOM_ITALIA = Columns(value=("sms_in", "sms_out", "calls_in", "calls_out", "internet"))


def check(rows: pl.DataFrame, columns: Columns, timezone: str, sites: Sites) -> pl.DataFrame:
    """One row out per row in: `time` (epoch ms), `site` (position), `value`, and a `reason` if it is bad."""
    values = pl.DataFrame([parse_numbers(rows[name]) for name in columns.value])
    value = values.select(
        value=pl.sum_horizontal(pl.all()),
        blank=pl.all_horizontal(pl.all().is_null()),
        negative=pl.min_horizontal(pl.all()) < 0,
    )
    parsed = parse_times(rows[columns.time], timezone).with_columns(
        *value, site=sites.positions(rows[columns.site])
    )
    reason = (
        pl.when(pl.col("site").is_null())
        .then(pl.lit("unknown site"))
        .when("blank")
        .then(pl.lit("no value"))
        .when(~pl.col("value").is_finite())
        .then(pl.lit("value is not a finite number"))
        .when("negative")
        .then(pl.lit("negative value"))
    )
    return parsed.select("time", "site", "value", reason=pl.coalesce("reason", reason))


def keep_good(checked: pl.DataFrame, rejected: Counter[str]) -> pl.DataFrame:
    """The rows without a `reason`. The others are counted in `rejected`."""
    rejected.update(dict(checked["reason"].drop_nulls().value_counts().iter_rows()))
    return checked.filter(pl.col("reason").is_null()).drop("reason")


def read_signalling(path: Path, city: City, sites: Sites, rejected: Counter[str]) -> Iterator[pl.DataFrame]:
    """A file's good records, in batches."""
    if city.signalling.format == "telecom-italia":
        columns, batches = _TELECOM_ITALIA, _read_telecom_italia(path)
    else:
        columns = city.signalling.columns
        names = [columns.time, columns.site, *columns.value]
        batches = read_table(path, names, numbers=columns.value, times=[columns.time], rejected=rejected)
    for rows in batches:
        yield keep_good(check(rows, columns, city.timezone, sites), rejected)


def _read_telecom_italia(path: Path) -> Iterator[pl.DataFrame]:
    if not path.is_file():
        raise NowcastError(f"There is no file {path}; check the path.")
    schema = dict.fromkeys(["site", "time", "country", *_TELECOM_ITALIA.value], pl.String)
    lines = pl.scan_csv(path, separator="\t", has_header=False, schema=schema, glob=False)
    try:
        yield from lines.collect_batches(chunk_size=BATCH_ROWS)
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise NowcastError(f"{path} is not in the Telecom Italia layout ({cause}); check the file.") from None
