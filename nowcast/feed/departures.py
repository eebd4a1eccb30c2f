"""How far the last hour's signalling and weather are from the same hour on comparable days.

A score of 1 or -1 is the edge of the ordinary. NaN means that there is too little to go by.
"""

import numpy as np

from nowcast.arrays import Floats, Ints, Mask
from nowcast.city.weather import QUANTITIES
from nowcast.feed.areas import Areas
from nowcast.hours import DAY_HOURS
from nowcast.models.history import History

# The least change that counts, for the quantities that a change of season or a broken sensor moves.
WEATHER_CHANGES = {"temperature_c": 8.0, "dew_point_c": 10.0, "wind_speed_ms": 8.0, "pressure_hpa": 30.0}
_DAYS = np.arange(1, 29)
_FEWEST_DAYS = 3
_SPREADS = 4
_SEEN_SHARE = 0.5  # of an area's usual total; with less, the area is in an outage
_RAIN = list(QUANTITIES).index("precipitation_mm")


def median(values: Floats, fewest: int = 1) -> Floats:
    """Along the first axis, of what is not missing; NaN where fewer than `fewest` are not."""
    ordered = np.sort(np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)]), axis=0)
    seen = np.isfinite(ordered).sum(axis=0, keepdims=True)
    below, above = (np.take_along_axis(ordered, at, axis=0) for at in ((seen - 1) // 2, seen // 2))
    return np.asarray(np.where(seen >= fewest, (below + above) / 2, np.nan)[0])


def ordinary(history: History, hours: Ints) -> Floats:
    """Those hours' frames, without the cells of known events."""
    grids = history.values[hours - history.start].copy()
    for index, hour in enumerate(hours.tolist()):
        if hour in history.events:
            grids[index, history.events[hour] > 0] = np.nan
    return grids


def signalling(history: History, areas: Areas, floor: Floats, change: float) -> tuple[Floats, Floats]:
    """Each area's score, and its relative change. `floor` is each cell's least value that is not hidden."""
    hour = np.array([history.end - 1])
    earlier = history.calendar.days_before(hour, _DAYS)
    alike = (history.calendar.is_day_off(earlier) == history.calendar.is_day_off(hour)) & (
        earlier >= history.start
    )
    same_weekday: Mask = _DAYS[alike] % 7 == 0
    now, then = ordinary(history, hour), ordinary(history, earlier[alike])

    # Each pair of hours is compared on the cells that both have, so an outage changes nothing.
    both = np.isfinite(now + then)
    now_sums, then_sums, least = (areas.sums(np.where(both, grids, 0)) for grids in (now, then, floor))
    fair = (then_sums > 0) & (then_sums >= _SEEN_SHARE * areas.sums(then))
    fair &= np.maximum(now_sums, then_sums) > least
    ratios = np.log((now_sums + 1e-3 * then_sums) / np.where(fair, 1.001 * then_sums, np.nan))

    by_day_type, by_weekday = median(ratios, _FEWEST_DAYS), median(ratios[same_weekday])
    # Unusual means unusual for the weekday and for the type of day: one odd week is then no yardstick.
    ratio = median(
        np.stack([by_day_type, np.where(np.isnan(by_weekday), by_day_type, by_weekday), 0 * by_day_type])
    )
    ratio = np.where(np.isnan(by_day_type), np.nan, ratio)
    limit = np.maximum(-np.log1p(-change), _SPREADS * _spread(ratios))
    limit += np.where(ratio < 0, _rain_allowance(history, areas, median(areas.sums(then))), 0)
    return ratio / limit, np.expm1(ratio)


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


def _rain_allowance(history: History, areas: Areas, usual: Floats) -> Floats:
    """Rain keeps visitors away: those over the area's lowest total of the day before."""
    rain_mm = float(np.nan_to_num(history.weather[-1, _RAIN]))
    lowest = areas.sums(history.values[-DAY_HOURS - 1 : -1]).min(axis=0, initial=np.inf)
    visitors = (1 - lowest / np.where(usual > 0, usual, np.nan)).clip(0, 0.95)
    return np.asarray(-np.log1p(visitors * np.expm1(-rain_mm / 2)))
