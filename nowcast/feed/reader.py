"""Reads what has been published, for the API, the map and notebooks."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from nowcast.arrays import Floats, Ints
from nowcast.city.zones import ZoneMap, load_zones
from nowcast.errors import NowcastError
from nowcast.feed.archive import Archive, Cells, Note
from nowcast.feed.previewed import PreviewedForecasts
from nowcast.feed.readings import Readings, fits, forecast_cells, forecast_zones, with_bounds
from nowcast.feed.usual import comparable_hours, usual
from nowcast.frames.derive import Frames
from nowcast.frames.forecast_store import Issue
from nowcast.frames.grids import Forecast, ZoneBounds
from nowcast.models.protocol import MAX_HORIZON

NEAR_HORIZONS = 2  # all that a forecast inside the hour, or behind a backlog, covers
SERIES_FORECAST_HOURS = 48  # a series holds the forecasts of this many closed hours
_EVERY = slice(None)
_GRIDS = ("value", "lower", "upper", "hidden")
# Of forecasts, at 13 bytes a cell. With fewer than a series holds, each would push out the next.
_CACHED_HOURS = SERIES_FORECAST_HOURS + 2 * MAX_HORIZON


class NotFoundError(NowcastError):
    """What was asked for makes sense, and does not exist."""


@dataclass(frozen=True)
class Place:
    """Some cells, or with `shares` (zones, cells), the zones that they make up."""

    cells: Cells
    shares: sparse.csr_array | None = None
    zones: Cells | None = None


@dataclass(frozen=True)
class Said:
    """What one issue said about one hour."""

    issue: Issue
    forecast: Forecast  # that hour alone


@dataclass(frozen=True)
class Span:
    """Some hours at a place. An hour that has not closed has no note."""

    hours: range
    observed: Readings
    notes: list[Note | None]
    expected: Readings
    said: list[Said | None]


class Reader:
    def __init__(self, frames: Frames) -> None:
        self.city, self.frames = frames.city, frames
        self.forecasts = PreviewedForecasts(self.frames.store.files)
        # Each key holds the stamp of what was read, so that a rewritten file is read again.
        self._forecast = lru_cache(3)(self._read_forecast)
        self._hour_of = lru_cache(_CACHED_HOURS)(self._cut_hour)
        self._floor_at = lru_cache(1)(lambda _closed: self.frames.floor())

    @cached_property
    def zones(self) -> ZoneMap:
        return load_zones(self.city)

    @cached_property
    def archive(self) -> Archive:
        return Archive(self.frames)

    def closed(self) -> range:
        return self.archive.versions.closed_hours()

    def all_cells(self) -> Place:
        return Place(_EVERY)

    def all_zones(self) -> Place:
        return Place(_EVERY, self.zones.matrix, _EVERY)

    def cell(self, row: int, col: int) -> Place:
        rows, cols = self.city.grid.shape
        if not (0 <= row < rows and 0 <= col < cols):
            raise NotFoundError(
                f"There is no cell {row}, {col}; rows go to {rows - 1} and columns to {cols - 1}."
            )
        return Place(np.array([row * cols + col]))

    def cell_at(self, lon: float, lat: float) -> tuple[int, int]:
        grid = self.city.grid
        with np.errstate(invalid="ignore"):
            (cell,) = grid.cell_at(*grid.project(np.array([lon]), np.array([lat])))
        if cell < 0:
            raise NotFoundError(f"Longitude {lon}, latitude {lat} is off the grid; check their order.")
        return divmod(int(cell), grid.cols)

    def zone(self, name: str) -> Place:
        if name not in self.zones.names:
            raise NotFoundError(f"No zone on the grid is named {name[:80]!r}; check its spelling.")
        index = self.zones.index(name)
        cells, shares = self.zones.shares(index)
        return Place(cells, sparse.csr_array(shares[None]), np.array([index]))

    def last_issue(self) -> Issue | None:
        return next(self.forecasts.issue_times(), None)

    def forecast(self, issue: Issue | None = None) -> Forecast:
        """By default the latest that was issued on the hour: a refresh inside the hour is shorter."""
        issue = issue or next((one for one in self.forecasts.issue_times() if not one[1]), None)
        stamp = issue and self.forecasts.stamps(range(issue[0], issue[0] + 1)).get(issue)
        if not (issue and stamp and (forecast := self._forecast(issue, stamp))):
            raise NotFoundError("No such forecast is stored; check the issue time, and that the worker runs.")
        return forecast

    def span(self, hours: range, place: Place, forecasts_from: int = 0) -> Span:
        closed = self.closed()
        usually, floor = self._usual(hours, place.cells, closed), self._floor(hours, place.cells, closed)
        values, hidden, notes = self.archive.read(hours, place.cells)
        whole = np.array([note.minutes == 60 for note in notes])[:, None]
        observed = Readings(np.where(whole, values, np.nan), hidden & whole, usually, floor)

        said = self.said(hours, forecasts_from)
        (value, lower, upper), hidden = np.full((3, *values.shape), np.nan, np.float32), np.zeros_like(hidden)
        for index, one in enumerate(said):
            if one:
                value[index], lower[index], upper[index], hidden[index] = (
                    getattr(one.forecast, name).ravel()[place.cells] for name in _GRIDS
                )
        expected = Readings(value, hidden, usually, floor, lower, upper)
        if place.shares is not None:
            observed = observed.summed(place.shares)
            bounds = [one.forecast.zone_bounds if one else None for one in said]
            expected = with_bounds(expected.summed(place.shares), self._gather(bounds, place))
        closed_notes = [note if hour < closed.stop else None for hour, note in zip(hours, notes, strict=True)]
        return Span(hours, observed, closed_notes, expected, said)

    def zone_totals(self, forecast: Forecast) -> Readings:
        closed = self.closed()
        usually, floor = (read(forecast.hours, _EVERY, closed) for read in (self._usual, self._floor))
        return forecast_zones(forecast, _EVERY, forecast_cells(forecast, _EVERY, usually, floor), self.zones)

    def _gather(self, bounds: list[ZoneBounds | None], place: Place) -> tuple[Floats, Floats]:
        lower, upper = np.full((2, len(bounds), len(self.zones)), np.nan)
        for index, one in enumerate(bounds):
            if one and one.zones_version == self.zones.version:
                lower[index], upper[index] = one.lower[0], one.upper[0]
        return lower[:, place.zones], upper[:, place.zones]

    def _usual(self, hours: range, cells: Cells, closed: range) -> Floats:
        def read(past: Ints) -> Floats:
            values, _, notes = self.archive.read(past.tolist(), cells)
            values[[note.minutes < 60 for note in notes]] = np.nan
            return values

        return usual(comparable_hours(self.frames.calendar, hours, closed), read)

    def _floor(self, hours: range, cells: Cells, closed: range) -> Floats:
        return np.asarray(
            self.frames.factors(hours)[:, None] * self._floor_at(closed).ravel()[cells], np.float32
        )

    def said(self, hours: range, first: int = 0) -> list[Said | None]:
        """From `first` on: a closed hour's forecast from its start, and any other hour's newest."""
        closed = self.closed()
        stamps = self.forecasts.stamps(range(max(hours.start, first) - MAX_HORIZON, hours.stop))
        ends = {
            issue: issue[0] + (NEAR_HORIZONS if issue[1] else MAX_HORIZON)
            for issue in sorted(stamps, reverse=True)
        }

        def about(hour: int) -> Said | None:
            newest = hour, 0 if hour < closed.stop else 60
            candidates = (issue for issue, end in ends.items() if issue <= newest and hour < end)
            return next(
                filter(None, (self._hour_of(issue, stamps[issue], hour) for issue in candidates)), None
            )

        return [about(hour) if hour >= first else None for hour in hours]

    def _cut_hour(self, issue: Issue, stamp: str, hour: int) -> Said | None:
        forecast = self._forecast(issue, stamp)
        if forecast is None or hour not in forecast.hours:
            return None
        at = [hour - forecast.hour]  # a list, so that the hour is copied and the rest can be freed
        bounds = forecast.zone_bounds
        grids = {name: getattr(forecast, name)[at] for name in _GRIDS}
        bounds = bounds and ZoneBounds(bounds.zones_version, bounds.lower[at], bounds.upper[at])
        return Said(issue, replace(forecast, hour=hour, zone_bounds=bounds, **grids))

    def _read_forecast(self, issue: Issue, _stamp: str) -> Forecast | None:
        """None if it was made for another grid or unit. A threshold that has since risen applies to it."""
        forecast = self.forecasts.read(*issue)
        if not (forecast and fits(forecast, self.frames)):
            return None
        hides = self.frames.hides(forecast.value, forecast.hour, self._floor_at(self.closed()))
        return replace(forecast, hidden=forecast.hidden | hides)
