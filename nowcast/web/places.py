"""Routes for cells and zones: all of them at one hour, or one of them over many."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Response

from nowcast.arrays import Floats
from nowcast.feed.messages import Message, issue_fields
from nowcast.feed.reader import SERIES_FORECAST_HOURS, Place, Span
from nowcast.feed.readings import Readings
from nowcast.hours import DAY_HOURS, WEEK_HOURS, time_of
from nowcast.models.protocol import MAX_HORIZON
from nowcast.web import schemas
from nowcast.web.site import Site, TheSite, When, json

router = APIRouter()
MAX_SERIES_HOURS = 32 * DAY_HOURS
_SIGNIFICANT_DIGITS = 5


@router.get("/city", response_model=schemas.City)
def city(site: TheSite) -> Response:
    """The grid, the unit and the zones."""
    frames, settings = (
        site.reader.frames,
        site.city.model_dump(include={"name", "timezone", "simulated", "grid"}),
    )
    more = {"unit": frames.unit, "threshold": frames.threshold, "alert_ratio": site.city.zones.alert_ratio}
    return json({**settings, **more, "zones": _zones(site)})


@router.get("/cells", response_model=schemas.Cells)
def cells(site: TheSite, time: When = None) -> Response:
    """Every cell at one hour, by default the one now running: observed, forecast, usual and level."""
    span, about = _one_hour(site, time, site.reader.all_cells())

    def columns(readings: Readings, note: Message | None) -> Message | None:
        if note is None:
            return None
        numbers = {**readings.shown(), "level": readings.steps(site.city.zones.alert_ratio)}
        short = {name: _shortened(one[0]) for name, one in numbers.items()}
        return {**note, **short, "hidden": np.flatnonzero(readings.hidden)}

    ((frame, issue),) = _notes(span)
    return site.answer(
        {**about, "observed": columns(span.observed, frame), "forecast": columns(span.expected, issue)}
    )


@router.get("/zones", response_model=schemas.Zones)
def zones(site: TheSite, time: When = None) -> Response:
    """Every zone at one hour, by default the one now running: totals, densities, intervals and levels."""
    span, about = _one_hour(site, time, site.reader.all_zones())
    (points,) = _points(site, span, site.zones.areas_km2)
    return site.answer(
        {**about, "zones": [zone | one for zone, one in zip(_zones(site), points, strict=True)]}
    )


@router.get("/cells/{row}/{col}/series", response_model=schemas.Series)
def cell_series(site: TheSite, row: int, col: int, start: When = None, end: When = None) -> Response:
    """A cell from `start` up to `end`: by default the last week and the day ahead, and at most 768 hours.

    Forecasts are given from 48 hours before the last frame on. Earlier ones are under /api/forecasts.
    """
    about = {"row": row, "col": col, "capacity": site.city.zones.cell_capacity}
    return _series(site, site.reader.cell(row, col), start, end, site.city.grid.cell_size_m**2 / 1e6, about)


@router.get("/points/series", response_model=schemas.Series)
def point_series(
    site: TheSite,
    lon: Annotated[float, Query(ge=-180, le=180)],
    lat: Annotated[float, Query(ge=-90, le=90)],
    start: When = None,
    end: When = None,
) -> Response:
    """The series of the cell under a point."""
    return cell_series(site, *site.reader.cell_at(lon, lat), start, end)


@router.get("/zones/series", response_model=schemas.Series)
def zone_series(site: TheSite, name: str, start: When = None, end: When = None) -> Response:
    """A zone's total, over the same ranges as a cell's."""
    place, about = site.reader.zone(name), {"zone": name, "capacity": site.city.zones.capacity.get(name)}
    return _series(site, place, start, end, site.zones.areas_km2[place.zones], about)


def _zones(site: Site) -> list[Message]:
    zones, capacities = site.zones, site.city.zones.capacity
    return [
        {"name": name, "area_km2": area, "capacity": capacities.get(name)}
        for name, area in zip(zones.names, zones.areas_km2.tolist(), strict=True)
    ]


def _one_hour(site: Site, time: str | None, place: Place) -> tuple[Span, Message]:
    hour = site.hour(time, site.closed().stop)
    return site.reader.span(range(hour, hour + 1), place), {
        "time": time_of(hour),
        "unit": site.reader.frames.unit,
    }


def _series(
    site: Site, place: Place, start: str | None, end: str | None, area_km2: float | Floats, about: Message
) -> Response:
    now = site.closed().stop
    hours = site.hours(start, end, range(now - WEEK_HOURS, now + MAX_HORIZON), MAX_SERIES_HOURS)
    span = site.reader.span(hours, place, forecasts_from=now - SERIES_FORECAST_HOURS)
    points = zip(hours, _points(site, span, area_km2), strict=True)
    series = [{"time": time_of(hour), **point} for hour, (point,) in points]
    return site.answer({**about, "unit": site.reader.frames.unit, "hours": series})


def _notes(span: Span) -> list[tuple[Message | None, Message | None]]:
    """For each hour, what is said of its frame and of its forecast."""
    return [
        (
            {"revision": note.revision, "flags": note.flags} if note else None,
            issue_fields(said.forecast, said.issue, hour) if said else None,
        )
        for hour, note, said in zip(span.hours, span.notes, span.said, strict=True)
    ]


def _points(site: Site, span: Span, area_km2: float | Floats) -> list[list[Message]]:
    """What was observed and forecast, by hour and then by place."""

    def columns(readings: Readings) -> dict[str, list[list[object]]]:
        shown = readings.shown()
        words = {"level": readings.levels(site.city.zones.alert_ratio), "status": readings.statuses()}
        numbers = {
            name: _shortened(one) for name, one in {**shown, "per_km2": shown["value"] / area_km2}.items()
        }
        return {name: one.tolist() for name, one in {**numbers, **words}.items()}

    kinds = {"observed": columns(span.observed), "forecast": columns(span.expected)}
    return [
        [
            {
                kind: note and {**note, **{name: column[hour][place] for name, column in table.items()}}
                for (kind, table), note in zip(kinds.items(), notes, strict=True)
            }
            for place in range(span.observed.value.shape[1])
        ]
        for hour, notes in enumerate(_notes(span))
    ]


def _shortened(numbers: Floats) -> Floats:
    """Five significant digits, and never less than whole numbers. It halves the JSON."""
    numbers = numbers.astype(np.float64)
    magnitude = np.floor(np.log10(np.maximum(abs(numbers), 1e-9)))
    scale = 10.0 ** (_SIGNIFICANT_DIGITS - 1 - magnitude).clip(min=0)
    return np.asarray(np.round(numbers * scale) / scale)
