"""What the linear stage believes before it has seen a city, and how readily it is persuaded."""

import numpy as np

from nowcast.arrays import Floats
from nowcast.models.lessons import Lessons

# Slopes on which phones, people and bicycles roughly agree. All others start from zero.
_SLOPES = {
    "departure_1h": 0.65,
    "departure_2h": 0.05,
    "slow_departure": 0.05,
    "wide_departure_1h": 0.05,
    "jump_size": -0.05,
    "usual_change_1h": -0.1,
    "usual_change_after_1h": 0.05,
    "todays_swing": 0.05,
    "shared_swing": 0.15,
    "calm_days_0h": 0.2,
    "like_days_0h": 0.15,
    "like_days_1h": -0.05,
    "like_city_days_0h": 0.1,
    "like_city_days_1h": -0.05,
    "closing_slots_1": 0.1,
    "closing_slots_2": 0.1,
    "closing_slots_3": 0.1,
}
_CITYWIDE_DOUBT = 4.0  # such an input has one value an hour, however many cells there are
_EVENT_DOUBT = 0.3  # events are rare, and their effects large


def prior_slopes(names: list[str]) -> Floats:
    return np.array([_SLOPES.get(name, 0.0) for name in names])


def doubts(lessons: Lessons) -> Floats:
    """A factor on each column's ridge. An hour of many cells is better evidence than one of few."""
    cells = len(np.unique(lessons.cell[lessons.is_known]))
    kinds = [lessons.columns.is_event, lessons.columns.is_citywide]
    return np.select(kinds, [_EVENT_DOUBT, _CITYWIDE_DOUBT], (100 / min(cells, 1000)) ** 0.8)
