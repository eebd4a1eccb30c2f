"""Model inputs, declared once for training and serving: how each cell departs from its usual."""

import numpy as np
import torch
from torch import Tensor

from nowcast.arrays import Floats
from nowcast.city.weather import QUANTITIES
from nowcast.hours import DAY_HOURS
from nowcast.models.history import History
from nowcast.models.profile import last_seen, seasonal_profile

STEPS = 4
RADIUS = 2
DIAMOND = [
    (north, east)
    for north in range(-RADIUS, RADIUS + 1)
    for east in range(-RADIUS, RADIUS + 1)
    if 0 < abs(north) + abs(east) <= RADIUS
]
STEP_INPUTS = len(DIAMOND) + 4
CELL_INPUTS = 4
HOUR_INPUTS = 3 + len(QUANTITIES)
_SLOW_HOURS = 12


class Departures:
    """`log(value + offset)` minus its seasonal profile, for the hours from `first` to `history.end`.

    A sample is a target `hour`, counted from `first`, and a flat `cell`.
    """

    def __init__(self, history: History, offset: float, first: int) -> None:
        lead = DAY_HOURS + 1
        hours = np.arange(first - lead, history.end + 1)
        logs = np.log(history.values.reshape(len(history), -1) + np.float32(offset))
        profile = seasonal_profile(history, logs, hours)
        observed = _rows(logs, hours - history.start)
        self.is_usable = torch.from_numpy(np.isfinite(observed - profile)[lead:])
        departure = np.nan_to_num(observed - profile)
        profile = np.where(np.isnan(profile), last_seen(logs), profile)

        self._lead = lead
        self._departure = _tensor(departure)
        self._city = _tensor(departure.sum(axis=1) / np.isfinite(observed).sum(axis=1).clip(min=1))
        self._slow = torch.nn.functional.avg_pool1d(self._departure.T, _SLOW_HOURS, 1).T
        self._profile = _tensor(profile)
        self._level = np.log(offset)
        self._neighbours = _neighbours(*history.shape)
        self.truth = _tensor(np.exp(observed[lead:]))
        self.hour_inputs = _hour_inputs(history, hours[lead:])

    def profile(self, hour: Tensor, cell: Tensor) -> Tensor:
        return self._profile[hour + self._lead, cell]

    def gather(self, hour: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """(samples, STEPS, STEP_INPUTS), oldest step first, and (samples, CELL_INPUTS)."""
        target = hour + self._lead
        past, here = target[:, None] + torch.arange(-STEPS, 0), cell[:, None]
        around = self._departure[past[..., None], self._neighbours[cell][:, None]]
        slope = self._profile[past + 1, here] - self._profile[past, here]
        own = torch.stack([self._departure[past, here], around.mean(-1), self._city[past], slope], -1)
        still = [
            self._departure[target - DAY_HOURS, cell],
            self._departure[target - DAY_HOURS - 1, cell],
            self._slow[target - _SLOW_HOURS, cell],
            (self._profile[target, cell] - self._level) / 4,
        ]
        return torch.cat([own, around], -1).nan_to_num(), torch.stack(still, -1).nan_to_num()


def _tensor(values: Floats) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))


def _rows(series: Floats, index: np.ndarray) -> Floats:
    inside = (index >= 0) & (index < len(series))
    return np.where(inside[:, None], series[index.clip(0, len(series) - 1)], np.nan)


def _neighbours(rows: int, cols: int) -> Tensor:
    """(cells, 12) flat indexes. Past the grid's edge, the edge cell stands in."""
    row, col = np.divmod(np.arange(rows * cols)[:, None], cols)
    north, east = np.array(DIAMOND).T
    return torch.from_numpy((row + north).clip(0, rows - 1) * cols + (col + east).clip(0, cols - 1))


def _hour_inputs(history: History, hours: np.ndarray) -> Tensor:
    """The target hour's calendar, and the weather of the hour before it."""
    angle = history.calendar.hour_of_day(hours) * 2 * np.pi / DAY_HOURS
    calendar = [np.sin(angle), np.cos(angle), history.calendar.is_day_off(hours)]
    return _tensor(np.column_stack([*calendar, _rows(history.weather, hours - 1 - history.start)]))
