"""Reading time stamps."""

import re

import polars as pl

from nowcast.records.rejections import Reason, no_reasons

# 1e11 is the year 5138 in seconds and 1973 in milliseconds, so no real stamp can be both.
_SMALLEST_EPOCH_MS = 1e11
_EARLIEST_MS, _LATEST_MS = 631_152_000_000, 4_102_444_800_000  # 1990 and 2100
_SERIAL_DAYS = range(32_874, 73_051)  # the same years, as spreadsheets count
_ISO = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M")


def parse_times(column: pl.Series, timezone: str) -> pl.DataFrame:
    """`time` in epoch milliseconds and, where that is null, the `reason`.

    Takes epoch seconds or milliseconds, time stamps, and ISO 8601. Without an offset, a stamp is
    local time; one that a clock change repeats or skips is refused.
    """
    if (times := _sound_epochs(column)) is not None:
        return pl.DataFrame([times.alias("time"), no_reasons(len(times))])
    if column.dtype.is_numeric():
        stamps = pl.DataFrame({"time": _from_epoch(column), "local": None})
    elif isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        stamps = pl.DataFrame({"time": column.dt.epoch("ms"), "local": None})
    elif column.dtype.is_temporal():
        stamps = pl.DataFrame({"time": None, "local": column.cast(pl.Datetime("ms"))})
    else:
        stamps = _from_text(column.cast(pl.String))
    local = pl.col("local").cast(pl.Datetime("ms"))
    zoned = local.dt.replace_time_zone(timezone, ambiguous="null", non_existent="null").dt.epoch("ms")
    stamps = stamps.with_columns(time=pl.coalesce(pl.col("time").cast(pl.Int64), zoned))
    time = pl.col("time")
    plausible = time.is_between(_EARLIEST_MS, _LATEST_MS)
    return stamps.select(
        time=pl.when(plausible).then(time),
        reason=pl.when(time.is_null() & local.is_not_null())
        .then(pl.lit(Reason.CLOCK_CHANGE))
        .when(~plausible.fill_null(False))
        .then(pl.lit(Reason.UNREADABLE_TIME)),
    )


def serial_date_hint(stamp: object) -> str:
    """What to add to a message about an unreadable stamp.

    A serial date is not read: its day 0 depends on the program, and saving may have rounded off its hour.
    """
    days = re.fullmatch(r"\s*(\d{5})(?:[.,]\d+)?\s*", str(stamp))
    is_serial = days and int(days[1]) in _SERIAL_DAYS
    return "; that looks like a spreadsheet's serial date, so format the column as dates" if is_serial else ""


def _sound_epochs(column: pl.Series) -> pl.Series | None:
    """The quick way, if all are whole seconds or all whole milliseconds: the least and the greatest tell."""
    if column.is_empty() or not (column.dtype.is_integer() or column.dtype == pl.String):
        return None
    epochs = column.cast(pl.Int64, strict=False)
    if not epochs.has_nulls():
        numbers = epochs.to_numpy()
        for factor in (1, 1000):
            if int(numbers.min()) * factor >= _EARLIEST_MS and int(numbers.max()) * factor <= _LATEST_MS:
                return epochs * factor
    return None


def _from_epoch(numbers: pl.Series) -> pl.Series:
    epoch = pl.lit(numbers.cast(pl.Float64))
    milliseconds = pl.when(epoch < _SMALLEST_EPOCH_MS).then(epoch * 1000).otherwise(epoch)
    return pl.select(milliseconds.floor().cast(pl.Int64, strict=False)).to_series()


def _from_text(text: pl.Series) -> pl.DataFrame:
    epoch = text.cast(pl.Float64, strict=False)
    if epoch.null_count() == text.null_count():
        return pl.DataFrame({"time": _from_epoch(epoch), "local": None})
    # Feeds repeat each stamp many times, so only the distinct ones are parsed.
    distinct = text.unique()
    trimmed = distinct.str.strip_chars()
    iso = trimmed.str.replace(" ", "T", literal=True).str.replace(r"\s*(?:Z|UTC)$", "+00:00")
    with_offset = [iso.str.to_datetime(f"{form}%#z", time_unit="ms", strict=False) for form in _ISO]
    without = [iso.str.to_datetime(form, time_unit="ms", strict=False) for form in _ISO]
    parsed = pl.select(
        text=distinct,
        time=pl.coalesce(
            _from_epoch(trimmed.cast(pl.Float64, strict=False)), *(one.dt.epoch("ms") for one in with_offset)
        ),
        local=pl.coalesce(*without),
    )
    return text.to_frame("text").join(parsed, on="text", how="left", maintain_order="left").drop("text")
