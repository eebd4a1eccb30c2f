"""A simulated city with commuting, weekends, rain, events and noise. No accuracy claim rests on it."""

import tomllib
from pathlib import Path

import numpy as np
import polars as pl

from nowcast.arrays import Floats
from nowcast.city.calendar import Calendar
from nowcast.city.file import City, load_city
from nowcast.city.grid import Grid
from nowcast.hours import DAY_HOURS, HOUR_MS, MINUTE_MS
from nowcast.records.weather import check_weather

_CITY_FILE = """\
name = "{name}"
simulated = true
timezone = "Europe/Rome"

[grid]
crs = "EPSG:32632"
origin = [505000, 5025000]
cell_size_m = 250
rows = {rows}
cols = {cols}

[signalling]
kind = "presence"
slot_minutes = {slot_minutes}
"""
_EVENT_CHANCE = 0.15  # per evening
_WEATHER_STEP_HOURS = 6
_PLACES, _WEATHER, _EVENTS, _NOISE, _MOOD = range(5)  # one random stream each


def write_simulated_city(
    path: Path,
    rows: int = 24,
    cols: int = 32,
    slot_minutes: int = 60,
    *,
    name: str = "simulated",
    districts: bool = False,
    more: str = "",
) -> City:
    """`more` is TOML to append. With `districts`, the city has twelve zones, in a file beside its own."""
    text = _CITY_FILE.format(name=name, rows=rows, cols=cols, slot_minutes=slot_minutes)
    if districts:
        from nowcast.demo.districts import write_districts

        zones = path.with_name(f"{name}-districts.geojson")
        write_districts(zones, Grid(**tomllib.loads(text)["grid"]))
        text += f'\n[zones]\nfile = "{zones.name}"\n'
    path.write_text(text + more, encoding="utf-8")
    return load_city(path)


class Simulation:
    """An hour depends only on the seed, so hours can be made in any order, and made again."""

    def __init__(self, city: City, seed: int = 0) -> None:
        self._city, self._seed = city, seed
        self._calendar = Calendar(city.timezone, city.country)
        random = self._random(_PLACES)
        self._homes = (4 + 420 * self._blobs(random, 9, 0.11)) * random.lognormal(0, 0.25, city.grid.shape)
        jobs = self._blobs(random, 4, 0.06) * random.lognormal(0, 0.3, city.grid.shape)
        leisure, venue = self._blobs(random, 5, 0.05), self._blobs(random, 1, 0.035)
        self._jobs, self._leisure, self._venue = (place / place.sum() for place in (jobs, leisure, venue))

    def expected(self, hour: int, minute: float = 30) -> Floats:
        """(rows, cols): the people present, before noise."""
        hours = np.array([hour])
        clock = float(self._calendar.hour_of_day(hours)[0]) + minute / 60
        if self._calendar.is_day_off(hours)[0]:
            working, out = 0.05 * _between(clock, 10, 18), 0.20 * _between(clock, 11, 22)
        else:
            working, out = 0.38 * _between(clock, 8.3, 17.7), 0.08 * _between(clock, 18.5, 22.5)
        out *= np.exp(-0.5 * self._rain_mm(hour))
        has_event = self._random(_EVENTS, hour // DAY_HOURS).random() < _EVENT_CHANCE
        watching = 0.012 * has_event * _between(clock, 19, 22.5)
        away = working * self._jobs + out * self._leisure + watching * self._venue
        mood = 1 + 0.02 * self._wave(_MOOD, hour + minute / 60)
        return np.asarray(mood * ((1 - working - out - watching) * self._homes + self._homes.sum() * away))

    def records(self, hour: int, factor: Floats | float = 1.0) -> pl.DataFrame:
        """Good records: `time` in epoch ms, `site` as a position (its id less one), and `value`.

        `factor`, for the city or per cell, shifts the city away from its usual self.
        """
        random, step = self._random(_NOISE, hour), self._city.signalling.slot_minutes
        minutes, cells = np.arange(0, 60, step), self._city.grid.cells
        expected = np.stack([self.expected(hour, minute + step / 2) for minute in minutes]) * factor
        people = random.poisson(expected * random.lognormal(0, 0.02, self._city.grid.shape))
        return pl.DataFrame(
            {
                "time": np.repeat(hour * HOUR_MS + minutes * MINUTE_MS, cells),
                "site": np.tile(np.arange(cells, dtype=np.int32), len(minutes)),
                "value": people.ravel().astype(float),
            }
        )

    def weather(self, hours: range) -> pl.DataFrame:
        """Good weather records."""
        index = np.array(hours)
        rain = np.array([self._rain_mm(hour) for hour in hours])
        warmth = np.cos((self._calendar.hour_of_day(index) - 15) * 2 * np.pi / DAY_HOURS)
        reports = {
            "time": index * HOUR_MS,
            "temperature_c": 14 + 5 * warmth - rain.clip(max=4),
            "humidity_pct": (65 - 12 * warmth + 15 * rain).clip(max=100),
            "precipitation_mm": rain,
        }
        return check_weather(pl.DataFrame(reports), self._city.timezone).drop("reason")

    def _rain_mm(self, hour: int) -> float:
        return max(0.0, 3 * (self._wave(_WEATHER, hour) - 0.9))

    def _wave(self, stream: int, hour: float) -> float:
        """Smooth noise, of about unit size."""
        step, share = divmod(hour / _WEATHER_STEP_HOURS, 1)
        before, after = (self._random(stream, int(step) + ahead).normal() for ahead in (0, 1))
        return float(before + share * (after - before))

    def _blobs(self, random: np.random.Generator, count: int, width: float) -> Floats:
        rows, cols = self._city.grid.shape
        north, east = (np.indices((rows, cols)) + 0.5) / np.array([rows, cols])[:, None, None]
        centres = random.uniform(0.18, 0.82, (count, 2))
        return np.asarray(
            sum(np.exp(-((north - y) ** 2 + (east - x) ** 2) / (2 * width**2)) for y, x in centres)
        )

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, *stream])


def _between(clock: float, start: float, end: float) -> float:
    """Near 1 from `start` to `end`, with a ramp of about an hour at each side."""
    return float((np.tanh((clock - start) * 1.3) - np.tanh((clock - end) * 1.3)) / 2)
