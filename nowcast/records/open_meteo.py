"""Open-Meteo's hourly CSV and JSON, as downloaded, in this package's names and units."""

import io
import re
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from nowcast.errors import NowcastError
from nowcast.hours import HOUR_MS
from nowcast.records.numbers import parse_numbers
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
_STAND_INS = {"pressure_msl": "pressure_hpa", "rain": "precipitation_mm"}
_FACTORS = {"km/h": 1 / 3.6, "mp/h": 0.44704, "mph": 0.44704, "kn": 1852 / 3600, "inch": 25.4}
# WMO weather codes. The others, from clear sky to fog, bring no precipitation.
_TYPES = {
    **dict.fromkeys([51, 53, 55, 61, 63, 65, 80, 81, 82, 95], 1),
    **dict.fromkeys([56, 57, 66, 67, 96, 99], 2),
    **dict.fromkeys([71, 73, 75, 77, 85, 86], 3),
}
_PREAMBLE = re.compile(rb"(\xef\xbb\xbf)?(location_id,)?latitude,longitude,elevation,utc_offset_seconds")


def read_open_meteo(path: Path) -> pl.DataFrame | None:
    """Weather rows, or None if the file is not from Open-Meteo."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        is_csv = _PREAMBLE.match(file.read(100))
    if is_csv:
        return from_json(_csv_as_json(path), str(path))
    return from_json(path.read_bytes(), str(path)) if path.suffix.lower() == ".json" else None


def from_json(content: bytes, source: str) -> pl.DataFrame:
    try:
        answer = orjson.loads(content)
        return pl.concat(map(_rows, answer if isinstance(answer, list) else [answer]), how="diagonal")
    except (ValueError, KeyError, TypeError, pl.exceptions.PolarsError):
        raise NowcastError(
            f"{source} holds no hourly Open-Meteo weather; ask for hourly variables."
        ) from None


def _csv_as_json(path: Path) -> bytes:
    """The file is a table of places, then a table for each of current, hourly and daily weather."""
    blocks = re.split(r"\n\s*\n", path.read_text(encoding="utf-8-sig", errors="replace").strip())
    try:
        places, *tables = (pl.read_csv(io.StringIO(block), infer_schema=False) for block in blocks)
    except pl.exceptions.PolarsError as error:
        raise NowcastError(f"{path} cannot be read ({str(error).splitlines()[0]}); fetch it again.") from None
    timed = [one for one in tables if "time" in one.columns and one["time"].str.contains(r"T|^\d+$").any()]
    answer = []
    for place in places.iter_rows(named=True) if timed else ():
        table = max(timed, key=len)
        if "location_id" in place:
            table = table.filter(location_id=place["location_id"])
        headings = {heading: heading.removesuffix(")").partition(" (") for heading in table.columns}
        hourly = {name: table[heading].to_list() for heading, (name, _, _) in headings.items()}
        units = {name: unit for name, _, unit in headings.values()}
        answer.append({**place, "hourly": hourly, "hourly_units": units})
    return orjson.dumps(answer)


def _rows(place: dict[str, Any]) -> pl.DataFrame:
    stamps = pl.Series(place["hourly"]["time"]).cast(pl.String)
    # Open-Meteo writes one offset for the whole file, whatever the clocks did meanwhile. Epochs are UTC.
    offset_ms = int(place["utc_offset_seconds"]) * 1000 * stamps.str.contains("T").cast(pl.Int64)
    rows = pl.DataFrame({"time": parse_times(stamps, "UTC")["time"] - offset_ms})
    spellings = {name.replace("_", ""): name for name in place["hourly"]}  # older files have no underscores
    for variable, quantity in {**_STAND_INS, **VARIABLES}.items():
        if name := spellings.get(variable.replace("_", "")):
            values = parse_numbers(pl.Series(place["hourly"][name], strict=False)).fill_nan(None)
            rows = rows.with_columns(
                _converted(values, quantity, place["hourly_units"][name]).alias(quantity)
            )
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
    return (values - 32) / 1.8 if unit.endswith("F") else values * _FACTORS.get(unit, 1)
