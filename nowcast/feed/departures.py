"""How far the last hour's signalling and weather are from the same hour on comparable days.

A score of 1 or -1 is the edge of the ordinary. NaN means that there is too little to go by.
"""

import numpy as np

from nowcast.arrays import Floats, Ints
from nowcast.city.weather import QUANTITIES
from nowcast.feed.areas import Areas
from nowcast.feed.quantiles import median, quantile
from nowcast.hours import DAY_HOURS
from nowcast.models.history import History

# The least change that counts, for the quantities that a change of season or a broken sensor moves.
WEATHER_CHANGES = {"temperature_c": 8.0, "dew_point_c": 10.0, "wind_speed_ms": 8.0, "pressure_hpa": 30.0}
_DAYS = np.arange(1, 29)
_FEWEST_DAYS = 3
_SPREADS = 4
_SEEN_SHARE = 0.5  # of an area's usual total; with less, the area is in an outage
_CLEAR_FLOORS = 4  # an area with less than this over the privacy threshold is mostly hidden cells
_NIGHT_HOUR = 4
_HEAVY_RAIN_MM = 2.0
_RAIN = list(QUANTITIES).index("precipitation_mm")


def ordinary(history: History, hours: Ints) -> Floats:
    """Those hours' frames, without the cells of known events."""
    grids = history.values[hours - history.start].copy()
    for index, hour in enumerate(hours.tolist()):
        if hour in history.events:
            grids[index, history.events[hour] > 0] = np.nan
    return grids


def signalling(
    history: History, areas: Areas, floor: Floats, change: float, before: int
) -> tuple[Floats, Floats]:
    """Each area's score and relative change, against hours earlier than `before`.

    `floor` is each cell's least value that is not hidden.
    """
    calendar, hour = history.calendar, np.array([history.end - 1])
    earlier = calendar.days_before(hour, _DAYS)
    alike = calendar.is_day_off(earlier) == calendar.is_day_off(hour)
    alike &= (earlier >= history.start) & (earlier < before)
    now, then = ordinary(history, hour), ordinary(history, earlier[alike])

    # Each pair of hours is compared on the cells that both have, so an outage changes nothing.
    both = np.isfinite(now + then)
    clear = np.maximum(now, then) - floor
    now_sums, then_sums = (areas.sums(np.where(both, grids, 0)) for grids in (now, then))
    fair = (then_sums > 0) & (then_sums >= _SEEN_SHARE * areas.sums(then))
    fair &= median(areas.sums(clear.clip(min=0))) >= _CLEAR_FLOORS * floor.mean()
    ratios = np.log((now_sums / np.where(fair, then_sums, np.nan)).clip(min=1e-3))

    # It must be unusual for the weekday and for most days of its type: a few odd days are no yardstick.
    usual, weekday = median(ratios, _FEWEST_DAYS), median(ratios[_DAYS[alike] % 7 == 0])
    side = np.sign(usual)
    size = np.fmin(quantile(side * ratios, 0.25), side * weekday)
    totals = median(areas.sums(then))
    size -= (side * _rain_effect(history, areas, totals)).clip(min=0)
    size[abs(np.expm1(usual)) * totals <= _counting_noise(history, areas, totals)] *= 0
    limit = np.maximum(-np.log1p(-change), _SPREADS * _spread(ratios))
    return side * size.clip(min=0) / limit, np.expm1(usual)


def weather(history: History) -> tuple[Floats, Floats]:
    """The score and the change of each quantity in WEATHER_CHANGES."""
    earlier = history.calendar.days_before(np.array([history.end - 1]), _DAYS)
    series = history.weather[:, [list(QUANTITIES).index(name) for name in WEATHER_CHANGES]]
    changes = series[-1] - series[earlier[earlier >= history.start] - history.start]
    change = median(changes, 7)
    return change / np.maximum(list(WEATHER_CHANGES.values()), _SPREADS * _spread(changes)), change


def _spread(values: Floats) -> Floats:
    """A standard deviation that a few odd days do not move."""
    return 1.4826 * median(abs(values - median(values)))


def _counting_noise(history: History, areas: Areas, usual: Floats) -> Floats:
    """Three that become none are chance. The cap is for feeds whose unit is not a count."""
    average_area = areas.sums(history.values[-DAY_HOURS:])[:, 1:].mean()
    return np.asarray(np.minimum(3 * np.sqrt(usual), average_area / 4))


def _rain_effect(history: History, areas: Areas, usual: Floats) -> Floats:
    """The most that rain explains, as a log ratio. It keeps people home: near where they are at night."""
    hours = np.arange(history.start, history.end)[-3 * DAY_HOURS :]
    nights = hours[history.calendar.hour_of_day(hours) == _NIGHT_HOUR]
    at_night = median(areas.sums(history.values[nights - history.start]))
    kept_home = -np.expm1(-history.weather[-1, _RAIN] / _HEAVY_RAIN_MM)
    away = (at_night / np.where(usual > 0, usual, np.nan) - 1).clip(min=-0.95)
    return np.asarray(np.nan_to_num(np.log1p(kept_home * away)))
