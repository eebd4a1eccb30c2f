"""The inputs that are not counts: the time, the weather, and where a cell is on the map."""

import numpy as np

from nowcast.arrays import Floats, Ints
from nowcast.city.weather import QUANTITIES
from nowcast.models.history import History
from nowcast.models.lessons import Columns
from nowcast.models.parts import LAYER_CATEGORIES, NEIGHBOURS, TIME, WEATHER
from nowcast.models.profile import filled, mean_seen

_WEATHER_HOURS = 3  # an older report says little
_LAYER = "layer."


class Circumstances:
    """Keeps the map layers that it was trained with, whatever a later history holds."""

    def __init__(self, learnt: dict[str, Floats]) -> None:
        self.learnt = learnt
        self._layers = sorted(name for name in learnt if name.startswith(_LAYER))

    @classmethod
    def of(cls, history: History) -> "Circumstances":
        layers = {_LAYER + name: np.log1p(filled(grid).clip(min=0)) for name, grid in history.layers.items()}
        learnt = {name: grid.ravel().astype(np.float32) for name, grid in layers.items() if np.ptp(grid) > 0}
        return cls(learnt | {"usual_weather": filled(mean_seen(history.weather)).astype(np.float32)})

    def extend(
        self, columns: Columns, inputs: Floats, history: History, hours: Ints, cells: Ints
    ) -> tuple[Columns, Floats]:
        """Add columns to `inputs`, (*cells.shape, columns). `hours` broadcasts against `cells`."""
        row, col = np.divmod(cells, history.shape[1])
        added = {name: (TIME, values) for name, values in _time(history, hours).items()}
        added |= {name: (WEATHER, values) for name, values in self._weather(history, hours).items()}
        added |= {"row": (NEIGHBOURS, row), "col": (NEIGHBOURS, col)}
        for key in self._layers:
            name = key.removeprefix(_LAYER)
            added[name] = LAYER_CATEGORIES.get(name.partition("_")[0], "land use"), self.learnt[key][cells]
        extended = np.empty((*cells.shape, inputs.shape[-1] + len(added)), np.float32)
        extended[..., : inputs.shape[-1]] = inputs
        for column, (_, values) in enumerate(added.values(), inputs.shape[-1]):
            extended[..., column] = values
        return columns.followed_by(list(added), [category for category, _ in added.values()]), extended

    def _weather(self, history: History, hours: Ints) -> dict[str, Floats]:
        """The last report before each hour."""
        weather = np.full((*hours.shape, len(QUANTITIES)), np.nan, np.float32)
        for age in range(1, _WEATHER_HOURS + 1):
            weather = filled(weather, history.weather[(hours - age - history.start).clip(min=0)])
        is_missing = np.isnan(weather).all(axis=-1)
        weather = np.moveaxis(filled(weather, self.learnt["usual_weather"]), -1, 0)
        inputs = dict(zip(QUANTITIES, weather, strict=True))
        direction = np.radians(inputs.pop("wind_direction_deg"))
        inputs["precipitation_mm"] = np.log1p(5 * inputs["precipitation_mm"])
        return inputs | {
            "wind_east": np.sin(direction),
            "wind_north": np.cos(direction),
            "no_weather": np.asarray(is_missing, np.float32),
        }


def _time(history: History, hours: Ints) -> dict[str, Floats]:
    calendar = history.calendar
    day, week = calendar.hour_of_day(hours) * 2 * np.pi / 24, calendar.weekday(hours) * 2 * np.pi / 7
    return {
        "hour_sine": np.sin(day),
        "hour_cosine": np.cos(day),
        "half_day_sine": np.sin(2 * day),
        "half_day_cosine": np.cos(2 * day),
        "weekday_sine": np.sin(week),
        "weekday_cosine": np.cos(week),
        "day_off": calendar.is_day_off(hours) * 1.0,
        "day_off_soon": calendar.is_day_off(hours + 8) * 1.0,
        "holiday": calendar.is_holiday(hours) * 1.0,
    }
