"""A city's store: Parquet files of site counts, weather and forecasts."""

import orjson
from filelock import FileLock

from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.frames.count_store import CountStore
from nowcast.frames.files import Files
from nowcast.frames.forecast_store import ForecastStore
from nowcast.frames.weather_store import WeatherStore

FORMAT_VERSION = 1
_MANIFEST = "store.json"


class Store:
    def __init__(self, city: City) -> None:
        self.files = Files(city.store or str(city.folder / "store"))
        self.counts = CountStore(self.files, city.signalling.masts)
        self.weather = WeatherStore(self.files)
        self.forecasts = ForecastStore(self.files)
        # Held while reading, changing and writing back, so that writers on one machine take turns.
        self.lock = FileLock(city.folder / "store.lock")
        self._check_manifest(city)

    def _check_manifest(self, city: City) -> None:
        wanted = {"format": FORMAT_VERSION, "kind": city.signalling.kind, "simulated": city.simulated}
        content = self.files.read(_MANIFEST)
        stored = orjson.loads(content) if content else {}
        if stored.get("format", 0) > FORMAT_VERSION:
            raise NowcastError(f"The store has format {stored['format']}, which is newer; upgrade nowcast.")
        if stored == wanted:
            return
        if stored and self.files.names("counts"):
            held = f"{'simulated' if stored['simulated'] else 'real'} {stored['kind']}"
            raise NowcastError(
                f"The store of {city.name} holds {held} counts, and the city file says otherwise; "
                "change it back, or give the city a new name and store."
            )
        self.files.write(_MANIFEST, orjson.dumps(wanted))
