"""The simulated city as a live feed.

Its clock starts weeks ago and runs fast until it meets the wall clock, which it never passes.
A few days in, its busiest district loses people for good, so that drift and retraining can be watched.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from nowcast.arrays import Floats
from nowcast.city.file import City
from nowcast.city.zones import load_zones
from nowcast.demo.backfill import backfill
from nowcast.demo.simulation import Simulation, write_simulated_city
from nowcast.errors import NowcastError
from nowcast.frames.store import Store
from nowcast.hours import DAY_HOURS, HOUR_MS, MINUTE_MS, WEEK_HOURS

HISTORY_HOURS = 3 * WEEK_HOURS
FAST_HOURS = 8 * WEEK_HOURS
CALM_HOURS = 2 * DAY_HOURS
FALL = 0.3
DEMO_SETTINGS = """
[kafka]
idle_seconds = 5

[training]
models = ["ca-lstm"]
review_seconds = 15
"""


def demo_city_file(folder: Path) -> Path:
    """Written once, so that the user's changes stay."""
    path = folder / "simulated.toml"
    if not path.exists():
        write_simulated_city(path, slot_minutes=20, districts=True, more=DEMO_SETTINGS)
    return path


def require_simulated(city: City) -> None:
    if not city.simulated or city.signalling.kind != "presence" or city.signalling.sites:
        raise NowcastError(f"{city.name} is not a simulated city; leave out --demo, or leave out -c.")


class LiveCity:
    """Goes on from the last stored hour. An empty store is given a history first."""

    def __init__(self, city: City, clock: Callable[[], float] = time.time) -> None:
        require_simulated(city)
        self._city, self._clock, self.simulation = city, clock, Simulation(city)
        counts = Store(city).counts
        first = next(iter(counts.closed_hours()), int(clock() // 3600) - FAST_HOURS - HISTORY_HOURS)
        self.shift_hour = first + HISTORY_HOURS + CALM_HOURS
        if unwritten := range(max(first, counts.closed_hours().stop), first + HISTORY_HOURS):
            backfill(city, self.simulation, unwritten)
        self.next_hour = counts.closed_hours().stop
        self.shifted = self._shifted()

    def slots(
        self, seconds_per_hour: float, sleep: Callable[[float], None] = time.sleep
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Each slot's records and weather, for ever, and none before its time.

        After a restart the open hour is sent again, which changes nothing, as presence is averaged.
        """
        step = self._city.signalling.slot_minutes
        for hour in itertools.count(self.next_hour):
            records = self.simulation.records(hour, self.shifted if hour >= self.shift_hour else 1.0)
            weather = self.simulation.weather(range(hour, hour + 1))
            for minute in range(0, 60, step):
                time_ms = hour * HOUR_MS + minute * MINUTE_MS
                sleep(max(seconds_per_hour * step / 60, time_ms / 1000 - self._clock()))
                yield records.filter(time=time_ms), weather.clear() if minute else weather

    def _shifted(self) -> Floats | float:
        zones = load_zones(self._city)
        if not len(zones):
            return 1 - FALL
        busiest = int(zones.totals(self.simulation.expected(self.shift_hour)).argmax())
        shares: Floats = zones.matrix[[busiest]].toarray().reshape(self._city.grid.shape)
        return 1 - FALL * shares
