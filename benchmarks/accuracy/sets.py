"""The real data sets, and the scores to beat on each."""

from dataclasses import dataclass
from functools import cache

from benchmarks.figure import real_data
from nowcast.city.file import load_city
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from nowcast.inputs import load_history, stored_hours
from nowcast.models.history import History


@dataclass(frozen=True)
class DataSet:
    cities: tuple[str, ...]  # their errors are pooled
    test_hours: int
    score: str
    persistence: float
    best_peer: float
    target: float
    refreshed: tuple[float, ...] = ()  # a plain linear fit's MAE after 0, 1, 2 ... slots


SETS = {
    "week": DataSet(("milan/week",), 24, "mae", 147.8, 107.5, 100),
    "first-week": DataSet(("milan/first-week",), 24, "mae", 98.9, 52.7, 49),
    "ten-minute-week": DataSet(
        ("milan/ten-minute-week",), 24, "mae", 57.8, 48.3, 45, (51.4, 44, 34.9, 23.9, 16.4)
    ),
    "month": DataSet(("milan/month",), 168, "mae", 154.4, 102.4, 95, (99.5, 86, 69.7, 54.6, 37.5)),
    "seoul": DataSet(("seoul/population",), 168, "mae", 324.7, 71, 56),
    "bikenyc": DataSet(("bikenyc/starts", "bikenyc/ends"), 240, "rmse", 9.36, 4.68, 4.2),
}


@cache
def real_history(name: str) -> History:
    """By way of `ingest` and the store, with the weather where the set has any."""
    city_file = real_data() / f"{name}.toml"
    city = load_city(city_file)
    files, weather = city_file.parent.glob(f"{city_file.stem}.*.gz"), city_file.parent.glob("weather.csv")
    ingest(city, list(files), list(weather))
    frames = Frames(city)
    return load_history(frames, stored_hours(frames))
