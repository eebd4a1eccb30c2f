"""The served models' inputs, declared once for training and serving: how each cell departs from its usual.

Everything is a difference of logarithms, so one rule suits busy and quiet cells alike.
"""

from collections.abc import Callable

import numpy as np

from nowcast.arrays import Floats
from nowcast.models.history import History
from nowcast.models.lessons import Columns, Table
from nowcast.models.neighbourhood import Surroundings, footprint
from nowcast.models.parts import HISTORY, NEIGHBOURS, TIME
from nowcast.models.profile import comparable_hours, filled, likeness, mean_seen, weighted_mean
from nowcast.models.settings import Settings
from nowcast.models.slots import USUAL_SLOT_DAYS, closing_rates, has_slots, slot_rates

PAST_HOURS = 12
# The inputs that are never negative, and so push every hour the same way.
UNSIGNED = (
    *("constant", "volatility", "spread_between_days", "jump_size"),
    *("odd_departure_size", "odd_jump_size", "lone_jump_size", "near_jump_size"),
)
_AHEAD = 2  # on other days, the hours after the target are known too
_RECENCY = (0.6 ** np.arange(6) / (0.6 ** np.arange(6)).sum()).astype(np.float32)
_WIDE, _ADJACENT = footprint(3, "moore"), footprint(1, "moore")
_COMMON_SHAPES = (2, 5, 9)  # how many daily shapes the city's cells are taken to share


class Window:
    """One target hour and the hours before it, today and on comparable days. Lag 0 is the target."""

    def __init__(self, history: History, hour: int, log: Callable[[Floats], Floats]) -> None:
        self.history, self.hour, self.log = history, hour, log
        self.sources = comparable_hours(history, hour)
        lags = np.arange(-_AHEAD, PAST_HOURS + 1)
        days = log(history.at(self.sources[:, None] - lags))
        weights = likeness(history.calendar, hour - lags, self.sources[:, None] - lags)
        self.today = log(history.at(hour - lags[_AHEAD + 1 :]))  # (lags from 1, cells)
        self.days, self.weights = days[:, _AHEAD:], weights[:, _AHEAD:]  # (days, lags, cells), (days, lags)

        usual = weighted_mean(days, weights)
        departure = self.today - usual[_AHEAD + 1 :]
        usual = filled(
            usual, filled(mean_seen(self.today[:2]), filled(mean_seen(self.today), mean_seen(usual)))
        )
        self.ahead, self.usual = usual[:_AHEAD], usual[_AHEAD:]
        self.slow = filled(mean_seen(departure))
        self.departure = filled(departure, self.slow)
        self.slope = -np.diff(self.usual, axis=0)  # into each lag
        self.median = np.sort(self.departure[:5], axis=0)[2]
        self.around = Surroundings(np.exp(self.usual[0]), history.shape)

    @property
    def like_days(self) -> int:
        is_off = self.history.calendar.is_day_off
        return int((is_off(self.sources) == is_off(np.array(self.hour))).sum())


def departure_table(window: Window, settings: Settings, slot_shares: Floats, names: list[str]) -> Table:
    """Of the inputs `names`, or of all. Its `base` is the seasonal profile."""
    own = _own_inputs(window) | _other_profiles(window)
    shared = _shared_inputs(window) | _oddities(window) if settings.radius else {}
    if len(slot_shares):
        own |= _slot_inputs(window, slot_shares)
        if settings.radius:
            shared["city_closing_slots"] = window.around.city(own["closing_slots_1"])
    events = window.history.events
    time = {
        "event": np.ravel(events.get(window.hour, 0)),
        "event_before": np.ravel(events.get(window.hour - 1, 0)),
        "constant": np.array(0.1),
    }
    steps = settings.steps
    channels = {"departure": (HISTORY, window.departure), "usual_change": (HISTORY, window.slope)}
    if settings.radius:
        mask = footprint(settings.radius, settings.neighbourhood)
        maps = np.vstack([window.departure[:steps], window.slow, window.slope[0]])
        near = window.around.near(maps, mask)
        shared |= {"near_slow_departure": near[-2], "near_usual_change": near[-1]}
        channels["near_departure"] = NEIGHBOURS, near
        channels["city_departure"] = NEIGHBOURS, window.around.city(window.departure)
    inputs = {
        f"{name}_{lag + 1}h": (category, series[lag])
        for lag in reversed(range(steps))
        for name, (category, series) in channels.items()
    }
    for category, group in ((HISTORY, own), (NEIGHBOURS, shared), (TIME, time)):
        inputs |= {name: (category, values) for name, values in group.items()}
    names = names or list(inputs)
    columns = Columns(names, [inputs[name][0] for name in names], steps, len(channels))
    return Table.of(columns, [inputs[name][1] for name in names], window.usual[0])


def _own_inputs(window: Window) -> dict[str, Floats]:
    departure, usual = window.departure, window.usual
    jump, volatility = departure[0] - window.median, abs(np.diff(departure, axis=0)).mean(axis=0)
    together, swing, change = _follows_profile(window)
    return {
        "slow_departure": window.slow,
        "median_departure": window.median,
        "ordinary_jump": 2 * volatility * np.tanh(jump / (2 * volatility + 0.01)),
        "jump_size": abs(jump),
        "volatility": volatility,
        "usual_change_after_1h": window.ahead[1] - usual[0],
        "usual_change_after_2h": window.ahead[0] - window.ahead[1],
        "todays_swing": window.slope[0] * together / (swing + change + 1e-4),
        "missing_hours": np.isnan(window.today[:4]).mean(axis=0) / 10,
    }


def _follows_profile(window: Window) -> tuple[Floats, Floats, Floats]:
    """Recent moments of the profile's changes and the departure's: does today swing more than usual?"""
    usual, change = window.slope[1:5], -np.diff(window.departure[:5], axis=0)
    return _RECENCY[:4] @ (usual * change), _RECENCY[:4] @ usual**2, _RECENCY[:4] @ change**2


def _other_profiles(window: Window) -> dict[str, Floats]:
    """How the target and the last two hours differ from the profile on other choices of days."""
    weights, usual = window.weights[:, :3], window.usual
    offset = window.days[:, :7] - usual[:7]
    days_apart = np.round(abs(window.hour - window.sources) / 24)[:, None]

    shape = offset[:, :3] - filled(offset).mean(axis=1, keepdims=True)
    spread = filled(weighted_mean(abs(shape), weights)) + np.float32(1e-3)
    calm = weights[..., None] / (1 + filled(shape / spread) ** 2)

    gap = filled(window.departure[:6] - offset[:, 1:], 0.3)
    distance = _RECENCY @ gap**2 - 0.7 * (_RECENCY @ gap) ** 2 + np.float32(1e-5)

    def closeness(distance: Floats) -> Floats:
        """Days that began as today did."""
        relative = distance.min(axis=0, initial=np.inf) / (distance + np.float32(1e-9))
        return np.asarray(weights[:, :1] ** 0.7 * relative**2)[:, None]

    profiles = {
        "yesterday": weighted_mean(offset[:1, :3], weights[:1]),
        "same_weekday": weighted_mean(offset[:, :3], weights * (days_apart % 7 == 0)),
        "calm_days": weighted_mean(shape, calm),
        "like_days": weighted_mean(offset[:, :3], closeness(distance + 0.3 * filled(mean_seen(distance)))),
        "like_city_days": weighted_mean(offset[:, :3], closeness(window.around.city(distance))),
    }
    inputs = {f"{name}_{lag}h": one[lag] for name, one in profiles.items() for lag in range(3)}
    return inputs | {"spread_between_days": spread.mean(axis=0)}


def _shared_inputs(window: Window) -> dict[str, Floats]:
    around = window.around
    recent = np.vstack([window.departure[:2], window.slow])
    wide = around.near(np.vstack([recent, window.slope[0]]), _WIDE)

    # A regression across the city on the shape of the profile: the departure of cells with a like day.
    shape = filled(window.usual[:8] - window.usual.mean(axis=0))
    shape = np.vstack([shape, np.full_like(shape[0], 0.3)])
    gram = (shape * around.shares) @ shape.T
    ridge = (1e-3 * np.trace(gram[:-1, :-1]) + 1e-6) * np.eye(len(gram))
    alike = np.linalg.solve(gram + ridge, (shape * around.shares) @ recent.T).T @ shape

    together, swing, _ = _follows_profile(window)
    names = ("departure_1h", "departure_2h", "slow_departure", "usual_change")
    return {
        **{f"wide_{name}": values for name, values in zip(names, wide, strict=True)},
        **{f"like_cells_{name}": values for name, values in zip(names, alike, strict=False)},
        "city_slow_departure": around.city(window.slow),
        "city_usual_change_1h": around.city(window.slope[0]),
        "city_usual_change_2h": around.city(window.slope[1]),
        "city_usual_change_after": around.city(window.ahead[1] - window.usual[0]),
        "shared_swing": window.slope[0] * around.city(together) / (around.city(swing) + 1e-4),
    }


def _oddities(window: Window) -> dict[str, Floats]:
    """What sets a cell apart from all others, in its profile and today. Much of that is noise, and fades."""
    around, usual = window.around, np.vstack([window.usual, window.ahead])
    today = filled(window.today, window.usual[1:])
    shapes = filled(np.vstack([usual - usual.mean(axis=0), today - today.mean(axis=0)]))
    strengths, modes = np.linalg.eigh(((shapes * around.shares) @ shapes.T).astype(float))
    strengths = strengths.clip(min=1e-9)
    rows = {"usual_0h": 0, "usual_1h": 1, "today_1h": len(usual)}
    inputs: dict[str, Floats] = {}
    for count in _COMMON_SHAPES:
        weak = strengths[-1 - count] / (strengths + strengths[-1 - count])
        odd = ((modes[list(rows.values())] * weak) @ modes.T).astype(np.float32) @ shapes
        inputs |= {f"odd_{name}_{count}": values for name, values in zip(rows, odd, strict=True)}

    local = window.departure[0] - around.city(window.departure[0])
    jump = local - window.median + around.city(window.median)
    near_size, near = around.near(np.vstack([abs(jump), jump]), _ADJACENT)
    return inputs | {
        "odd_departure_size": abs(local),
        "odd_jump_size": abs(jump),
        "lone_jump_size": abs(jump - near),
        "near_jump_size": near_size,
    }


def _slot_inputs(window: Window, shares: Floats) -> dict[str, Floats]:
    """How parts of the last hour stood to all of it. A burst passes; the floor stays.

    Each is taken against the city's usual, so that 0 can stand for an hour without slots.
    """
    history, counts = window.history, min(3, len(shares))
    names = [f"closing_slots_{count + 1}" for count in range(counts)]
    names += ["quietest_slot", "middle_slot", "busiest_slot"]
    if not has_slots(history, shares):
        return dict.fromkeys(names, np.zeros_like(window.slow))
    nearby = abs(window.sources - window.hour) <= 24 * USUAL_SLOT_DAYS[-1] + 1
    hours, weights = np.append(window.hour, window.sources[nearby]) - 1, window.weights[nearby, 1]
    rates = closing_rates(history, hours, shares)[:, ::-1][:, :counts], slot_rates(history, hours, shares)
    closing, each = (window.log(one) - window.log(history.at(hours))[:, None] for one in rates)
    ordered = np.sort(each - window.around.city(weighted_mean(each[1:], weights)), axis=1)
    middle = (ordered[:, len(shares) // 2] + ordered[:, (len(shares) + 1) // 2]) / 2
    parts = np.concatenate([closing, np.stack([ordered[:, 0], middle, ordered[:, -1]], axis=1)], axis=1)
    return dict(zip(names, parts[0] - window.around.city(weighted_mean(parts[1:], weights)), strict=True))
