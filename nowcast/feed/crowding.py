"""Crowd alerts: a forecast over a capacity, or far above the usual, raises one alert per episode."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

import numpy as np
from pydantic import BaseModel, TypeAdapter
from scipy import ndimage

from nowcast.arrays import Floats, Mask
from nowcast.city.feeds import Unit
from nowcast.city.zones import ZoneMap
from nowcast.feed.readings import Readings, forecast_cells, forecast_zones
from nowcast.feed.usual import comparable_hours, usual
from nowcast.frames.derive import Frames
from nowcast.frames.files import Files
from nowcast.frames.grids import Forecast
from nowcast.hours import hour_of, time_of
from nowcast.models.history import History

Kind = Literal["capacity", "unusual"]
KINDS: tuple[Kind, ...] = get_args(Kind)
CALM_HOURS = 2  # an episode ends after this long under its limit, so that a wavering forecast raises one
_KEPT_ENDED = 200
_NAME = "alerts/crowding.json"
_TOUCHING = np.ones((3, 3), bool)


class Alert(BaseModel):
    """An episode. Its figures are those of the worst hour in the latest forecast that was over the limit."""

    id: str
    kind: Kind
    zone: str | None  # the zone that is crowded; None for a patch of cells
    near: str | None  # for a patch, the zone around its worst cell
    cell: tuple[int, int] | None  # the row and column of that cell, which the figures describe
    cells: list[int]
    time: datetime
    value: float
    lower: float
    upper: float
    limit: float
    usual: float | None
    unit: Unit
    model_version: str
    flags: tuple[str, ...]
    started: datetime
    issued: datetime
    ended: datetime | None = None


_ALERTS = TypeAdapter(list[Alert])


def stored_alerts(files: Files) -> list[Alert]:
    """The open episodes and the last 200 that ended, newest first."""
    return _ALERTS.validate_json(files.read(_NAME) or b"[]")


@dataclass(frozen=True)
class _Excess:
    """Where readings are over their limits. Arrays are (hours, places)."""

    kind: Kind
    shown: dict[str, Floats]
    limits: Floats
    over: Mask

    def worst(self, places: list[int]) -> tuple[int, int]:
        value, limits, over = (one[:, places] for one in (self.shown["value"], self.limits, self.over))
        hour, place = np.unravel_index(np.where(over, value - limits, -np.inf).argmax(), over.shape)
        return int(hour), places[place]


class CrowdWatcher:
    """Call `check` with each forecast, publish what it returns, then call `save`.

    A process that dies between the last two raises the same alerts again, under the same ids.
    """

    def __init__(self, frames: Frames, zones: ZoneMap) -> None:
        self._frames, self._settings = frames, frames.city.zones
        self._zones, self._by_cell = zones, zones.matrix.T.tocsr()
        self._saved = self._alerts = stored_alerts(frames.store.files)

    def check(self, forecast: Forecast, history: History) -> list[Alert]:
        """The episodes that begin with this forecast."""
        now = time_of(forecast.hour, forecast.minutes)
        alerts, new = [_aged(alert, now) for alert in self._saved], []
        episodes: dict[tuple[Kind, int | str | None], int] = {}
        for at, alert in enumerate(alerts):
            if not alert.ended:
                episodes |= {(alert.kind, place): at for place in (*alert.cells, alert.zone)}
        for found in self._crowds(forecast, history):
            keys = ((found.kind, place) for place in self._around(found))
            same = [episodes[key] for key in keys if key in episodes]
            if not same:
                new.append(found)
            elif (earlier := alerts[max(same)]).issued <= now:
                cells = sorted({*earlier.cells, *found.cells})
                update = {"id": earlier.id, "started": earlier.started, "cells": cells}
                alerts[max(same)] = found.model_copy(update=update)
        ended = [alert for alert in alerts if alert.ended][:_KEPT_ENDED]
        kept = [*new, *(alert for alert in alerts if not alert.ended), *ended]
        self._alerts = sorted(kept, key=lambda alert: alert.started, reverse=True)
        return new

    def save(self) -> None:
        if self._alerts != self._saved:
            self._frames.store.files.write(_NAME, _ALERTS.dump_json(self._alerts))
            self._saved = self._alerts

    def active(self) -> dict[Kind, int]:
        """How many episodes of each kind are open."""
        counts = Counter(alert.kind for alert in self._alerts if not alert.ended)
        return {kind: counts[kind] for kind in KINDS}

    def _crowds(self, forecast: Forecast, history: History) -> Iterator[Alert]:
        horizons = slice(self._settings.alert_hours)
        hours, series = forecast.hours[horizons], history.values.reshape(len(history), -1)
        comparable = comparable_hours(history.calendar, hours, range(history.start, history.end))
        # Persistence repeats the last hour, which would make every evening a crowd.
        if forecast.model == "persistence":
            last, before = range(history.end - 1, history.end), range(history.start, history.end - 1)
            comparable = comparable_hours(history.calendar, last, before).repeat(len(hours), 0)
        floor = self._frames.factors(hours)[:, None] * self._frames.floor().ravel()
        usually = usual(comparable, lambda past: series[past - history.start])
        cells = forecast_cells(forecast, horizons, usually, floor)
        # Small places double by chance. A crowd also adds more than the average cell holds.
        crowd = np.nansum(usually, axis=1, keepdims=True) / np.isfinite(usually).sum(axis=1).clip(1)[:, None]

        zones = forecast_zones(forecast, horizons, cells, self._zones)
        capacities = np.array([self._settings.capacity.get(name, np.inf) for name in self._zones.names])
        for excess in self._excesses(zones, capacities, crowd):
            for zone in np.flatnonzero(excess.over.any(axis=0)):
                alert = _describe(forecast, excess, *excess.worst([int(zone)]), f"zone{zone}")
                yield alert.model_copy(update={"zone": self._zones.names[zone]})
        for excess in self._excesses(cells, np.array(self._settings.cell_capacity or np.inf), crowd):
            yield from self._patches(forecast, excess)

    def _excesses(self, readings: Readings, capacity: Floats, crowd: Floats) -> Iterator[_Excess]:
        reference = np.maximum(readings.usual, readings.floor)
        unusual = np.maximum(reference * self._settings.alert_ratio, reference + crowd)
        capacity, shown = capacity + np.zeros_like(reference), readings.shown()
        yield _Excess("capacity", shown, capacity, shown["value"] > capacity)
        yield _Excess("unusual", shown, unusual, shown["lower"] > unusual)

    def _patches(self, forecast: Forecast, excess: _Excess) -> Iterator[Alert]:
        grid = self._frames.city.grid
        patches, _ = ndimage.label(excess.over.any(axis=0).reshape(grid.shape), _TOUCHING)
        for (members,) in ndimage.value_indices(patches.ravel(), ignore_value=0).values():
            horizon, cell = excess.worst(members.tolist())
            shares = self._by_cell[[cell]].toarray()
            near = self._zones.names[shares.argmax()] if shares.any() else None
            update = {"near": near, "cell": divmod(cell, grid.cols), "cells": members.tolist()}
            yield _describe(forecast, excess, horizon, cell, f"cell{cell}").model_copy(update=update)

    def _around(self, found: Alert) -> set[int | str]:
        """Where an open episode is the same one: in its zone, or in its cells and those that touch them."""
        if found.zone is not None:
            return {found.zone}
        rows, cols = self._frames.city.grid.shape
        return {
            row * cols + col
            for cell in found.cells
            for row in range(max(cell // cols - 1, 0), min(cell // cols + 2, rows))
            for col in range(max(cell % cols - 1, 0), min(cell % cols + 2, cols))
        }


def _aged(alert: Alert, now: datetime) -> Alert:
    calm = not alert.ended and hour_of(now) - hour_of(alert.issued) > CALM_HOURS
    return alert.model_copy(update={"ended": now}) if calm else alert


def _describe(forecast: Forecast, excess: _Excess, horizon: int, place: int, subject: str) -> Alert:
    figures = {name: float(one[horizon, place]) for name, one in excess.shown.items()}
    issued = time_of(forecast.hour, forecast.minutes)
    return Alert(
        id=f"{issued:%Y%m%dT%H%M}-{excess.kind}-{subject}",
        kind=excess.kind,
        zone=None,
        near=None,
        cell=None,
        cells=[],
        time=time_of(forecast.hour + horizon),
        value=figures["value"],
        lower=figures["lower"],
        upper=figures["upper"],
        limit=float(excess.limits[horizon, place]),
        usual=None if np.isnan(figures["usual"]) else figures["usual"],
        unit=forecast.unit,
        model_version=forecast.model_version,
        flags=forecast.flags,
        started=issued,
        issued=issued,
    )
