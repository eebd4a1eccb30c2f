"""Weather records: one set of checks for files and for messages.

A good record has `time` and `issued` in epoch milliseconds, `station`, and every quantity.
`issued` is null in an observation.
"""

from pathlib import Path

import polars as pl

from nowcast.city.names import plain_names
from nowcast.city.weather import PRECIPITATION_TYPES, QUANTITIES
from nowcast.errors import NowcastError
from nowcast.hours import DAY_HOURS, HOUR_MS
from nowcast.records.numbers import parse_numbers
from nowcast.records.rejections import Reason, Rejected, first_reason
from nowcast.records.times import parse_times, serial_date_hint

WEATHER_COLUMNS = ("time", "issued", "station", *QUANTITIES)
_FARTHEST_FORECAST_MS = 366 * DAY_HOURS * HOUR_MS  # 2024020513, read as epoch seconds, is in 2034
IMPOSSIBLE = {name: f"impossible {name}" for name in QUANTITIES}  # the reasons that spoil just a quantity


def check_weather(rows: pl.DataFrame, timezone: str, now_ms: int | None = None) -> pl.DataFrame:
    """One record out per row in, with a `reason` if anything in it is bad.

    An impossible quantity is blanked and the rest of its row kept; a row that is of no use has no `time`.
    A row that is stamped after `now_ms` is a forecast, whether or not it says when it was issued.
    """
    rows = rows.with_columns(pl.lit(None).alias(name) for name in WEATHER_COLUMNS if name not in rows.columns)
    if rows["precipitation_type"].dtype == pl.String:
        words = pl.col("precipitation_type").str.strip_chars().str.to_lowercase()
        rows = rows.with_columns(
            words.replace({word: str(code) for word, code in PRECIPITATION_TYPES.items()})
        )
    checked = parse_times(rows["time"], timezone).with_columns(
        plain_names(rows["station"]).fill_null(""),
        *(parse_numbers(rows[name]).fill_nan(float("inf")) for name in QUANTITIES),
        issued=parse_times(rows["issued"], timezone)["time"],
    )
    possible = {name: pl.col(name).is_between(*limits) for name, limits in QUANTITIES.items()}
    unreadable_issue = pl.col("issued").is_null() & rows["issued"].is_not_null()
    has_weather = pl.any_horizontal(possible.values()).fill_null(False)
    arrival = pl.lit(now_ms, pl.Int64)
    too_far = (pl.col("time") > arrival + _FARTHEST_FORECAST_MS).fill_null(False)
    reason = first_reason(
        (too_far, Reason.FUTURE),
        (unreadable_issue, Reason.UNREADABLE_ISSUE_TIME),
        *((~holds, IMPOSSIBLE[name]) for name, holds in possible.items()),
        (~has_weather, Reason.NO_WEATHER),
    )
    return checked.with_columns(
        *(pl.when(holds).then(name) for name, holds in possible.items()),
        time=pl.when(has_weather & ~unreadable_issue & ~too_far).then("time"),
        issued=pl.coalesce("issued", pl.when(pl.col("time") > arrival).then(arrival)),
        reason=pl.coalesce("reason", reason),
    )


def read_weather(path: Path, timezone: str, rejected: Rejected, now_ms: int | None) -> pl.DataFrame:
    """The good records of a table, or of a download from Open-Meteo."""
    from nowcast.records.open_meteo import read_open_meteo
    from nowcast.records.tables import read_table

    rows = read_open_meteo(path, rejected)
    if rows is None:
        numbers = [name for name in QUANTITIES if name != "precipitation_type"]
        rows = pl.concat(
            read_table(
                path,
                ["time"],
                WEATHER_COLUMNS[1:],
                numbers=numbers,
                times=["time", "issued"],
                rejected=rejected,
            )
        )
    if QUANTITIES.keys().isdisjoint(rows.columns):
        raise NowcastError(f"{path} holds no weather; name its columns from: {', '.join(QUANTITIES)}.")
    checked = check_weather(rows, timezone, now_ms)
    faults = checked.select("reason").with_row_index().filter(pl.col("reason") != Reason.NO_WEATHER)
    rejected.take(faults["reason"])
    columns = {Reason.UNREADABLE_ISSUE_TIME: "issued", **{why: name for name, why in IMPOSSIBLE.items()}}
    for index, reason in faults.unique("reason", keep="first").iter_rows():
        name = columns.get(reason, "time")
        field = str(rows[name][index])
        hint = "" if name in QUANTITIES else serial_date_hint(field)
        rejected.examples.setdefault(reason, f"{path.name}, row {index + 1:,}: {name} {field!r}{hint}")
    return checked.drop_nulls("time").drop("reason")
