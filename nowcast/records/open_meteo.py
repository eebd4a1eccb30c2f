"""Open-Meteo's hourly CSV and JSON, in this package's names and units."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import polars as pl

from nowcast.errors import NowcastError
from nowcast.hours import HOUR_MS
from nowcast.records.numbers import parse_numbers
from nowcast.records.tables import bare_name, column_names, open_text, read_table
from nowcast.records.times import parse_times

VARIABLES = {
    "temperature_2m": "temperature_c",
    "dew_point_2m": "dew_point_c",
    "relative_humidity_2m": "humidity_pct",
    "wind_speed_10m": "wind_speed_ms",
    "wind_direction_10m": "wind_direction_deg",
    "surface_pressure": "pressure_hpa",
    "precipitation": "precipitation_mm",
    "weather_code": "precipitation_type",
}
_QUANTITIES = {"pressure_msl": "pressure_hpa", "rain": "precipitation_mm", **VARIABLES}  # the later one wins
# Where Open-Meteo offers a choice: each unit's letters, with its zero and its size in our unit.
_DEGREES = {"c": (0, 1), "f": (32, 1 / 1.8)}
_UNITS: dict[str, dict[str, Any]] = {
    "temperature_c": _DEGREES,
    "dew_point_c": _DEGREES,
    "wind_speed_ms": {"ms": (0, 1), "kmh": (0, 1 / 3.6), "mph": (0, 0.44704), "kn": (0, 1852 / 3600)},
    "precipitation_mm": {"mm": (0, 1), "inch": (0, 25.4)},
}
# WMO weather codes. The others, from clear sky to fog, bring no precipitation.
_TYPES = {
    **dict.fromkeys([51, 53, 55, 61, 63, 65, 80, 81, 82, 95], 1),
    **dict.fromkeys([56, 57, 66, 67, 96, 99], 2),
    **dict.fromkeys([71, 73, 75, 77, 85, 86], 3),
}
_PLACE = ("latitude", "longitude", "utc_offset_seconds")
_HEADER_OF_TIMES = re.compile(r"^(?=.*\btime\b)", re.IGNORECASE | re.MULTILINE)


def read_open_meteo(path: Path, rejected: Counter[str]) -> pl.DataFrame | None:
    """Weather rows, or None if the file is not from Open-Meteo."""
    is_json = path.suffix.lower() == ".json"
    if not (is_json or _lists_places(path)):
        return None
    with open_text(path) as file:
        text = file.read()
    return (
        from_json(text, str(path)) if is_json else _from_places(_csv_places(path, text, rejected), str(path))
    )


def from_json(content: str | bytes, source: str) -> pl.DataFrame:
    try:
        answer = json.loads(content)
    except ValueError as error:
        raise NowcastError(f"{source} is not valid JSON ({error}); fetch it again.") from None
    return _from_places(answer if isinstance(answer, list) else [answer], source)


def _lists_places(path: Path) -> bool:
    try:
        names = set(map(bare_name, column_names(path, _PLACE)))
    except NowcastError:
        return False
    return bare_name("utc_offset_seconds") in names and "time" not in names


def _csv_places(path: Path, text: str, rejected: Counter[str]) -> list[dict[str, Any]]:
    """As in the JSON. The file has a table of places, then of current, hourly or daily weather."""
    parts = _HEADER_OF_TIMES.split(text)
    start = next(index for index, part in enumerate(parts) if "utcoffsetseconds" in bare_name(part))
    places = pl.concat(
        read_table(path, _PLACE, ["location_id"], numbers=_PLACE, rejected=Counter(), excerpt=parts[start])
    )
    tables = (_csv_table(path, part, rejected) for part in parts[start + 1 :])
    table = next(filter(_is_hourly, tables), None)
    if table is None:
        return []
    answer = []
    for place in places.drop_nulls("utc_offset_seconds").iter_rows(named=True):
        rows = table.filter(location_id=place["location_id"]) if "location_id" in place else table
        headings = {heading: heading.partition("(") for heading in rows.columns}
        hourly = {name: rows[heading] for heading, (name, _, _) in headings.items()}
        units = {name: unit for name, _, unit in headings.values()}
        answer.append({**place, "hourly": hourly, "hourly_units": units})
    return answer


def _csv_table(path: Path, part: str, rejected: Counter[str]) -> pl.DataFrame:
    known = set(map(bare_name, _QUANTITIES))
    headings = [
        one for one in column_names(path, ["time"], part) if bare_name(one.partition("(")[0]) in known
    ]
    return pl.concat(
        read_table(
            path,
            ["time", *headings],
            ["location_id"],
            numbers=headings,
            times=["time"],
            rejected=rejected,
            excerpt=part,
        )
    )


def _is_hourly(table: pl.DataFrame) -> bool:
    return parse_times(table["time"], "UTC")["time"].drop_nulls().unique().sort().diff().min() == HOUR_MS


def _from_places(places: list[dict[str, Any]], source: str) -> pl.DataFrame:
    try:
        return pl.concat([_rows(place, source) for place in places], how="diagonal")
    except (ValueError, KeyError, TypeError, AttributeError, pl.exceptions.PolarsError):
        raise NowcastError(
            f"{source} holds no hourly Open-Meteo weather; fetch it again, with hourly variables."
        ) from None


def _rows(place: dict[str, Any], source: str) -> pl.DataFrame:
    stamps = pl.Series(place["hourly"]["time"]).cast(pl.String)
    # Open-Meteo writes one offset for the whole file, whatever the clocks did meanwhile. Epochs are UTC.
    is_local = stamps.cast(pl.Float64, strict=False).is_null().cast(pl.Int64)
    offset_ms = int(float(place["utc_offset_seconds"])) * 1000 * is_local
    rows = pl.DataFrame({"time": parse_times(stamps, "UTC")["time"] - offset_ms})
    spellings = {bare_name(name): name for name in place["hourly"]}  # older files have no underscores
    for variable, quantity in _QUANTITIES.items():
        if name := spellings.get(bare_name(variable)):
            values = parse_numbers(pl.Series(place["hourly"][name], strict=False)).fill_nan(None)
            unit = re.sub("[^a-z]", "", str(place["hourly_units"].get(name)).lower())
            if quantity in _UNITS and unit not in _UNITS[quantity]:
                raise NowcastError(f"{source} gives {variable} in no unit that is known; fetch it again.")
            rows = rows.with_columns(_converted(values, quantity, unit).alias(quantity))
    if "precipitation_mm" in rows.columns:
        # Its amount is that of the hour before the stamp.
        amounts = rows.select(pl.col("time") - HOUR_MS, "precipitation_mm")
        rows = rows.drop("precipitation_mm").join(amounts, on="time", how="left", maintain_order="left")
    return rows.with_columns(
        station=pl.lit(f"open-meteo {float(place['latitude'])},{float(place['longitude'])}")
    )


def _converted(values: pl.Series, quantity: str, unit: str) -> pl.Series:
    if quantity == "precipitation_type":
        return values.cast(pl.Int64).replace_strict(_TYPES, default=0) + 0 * values
    zero, size = _UNITS[quantity][unit] if quantity in _UNITS else (0, 1)
    return pl.Series((values - zero) * size)
