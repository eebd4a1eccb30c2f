"""The API's answers, for OpenAPI. Routes encode their arrays directly, and tests hold them to this."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from nowcast.city.feeds import Unit
from nowcast.city.grid import Grid

Rows = Annotated[
    list[list[float | None]], Field(description="Rows from the south; null if hidden or missing.")
]
Flat = Annotated[list[float | None], Field(description="One per cell, at `row * cols + col`.")]
Hidden = Annotated[list[int], Field(description="The cells hidden for privacy, as `row * cols + col`.")]
Start = Annotated[datetime, Field(description="The start of the hour.")]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Answer(Schema):
    stale: bool = Field(description="The feed has stopped; /api/status says why.")


class FrameNote(Schema):
    revision: int
    flags: list[str]


class IssueNote(Schema):
    issued: datetime
    horizon: int
    unit: Unit
    model: str
    model_version: str
    flags: list[str]


class GridMessage(Schema):
    schema_name: str = Field(alias="schema")
    city: str
    grid: Grid
    time: Start
    value: Rows
    hidden: Hidden


class Frame(Answer, GridMessage, FrameNote):
    unit: Unit
    minutes: int = Field(description="How much of the hour is in; under 60 while it runs.")


class ForecastHour(GridMessage, IssueNote):
    lower: Rows
    upper: Rows


class Forecast(Answer):
    hours: list[ForecastHour]


class Columns(Schema):
    value: Flat
    usual: Flat
    ratio: Flat
    level: Flat = Field(description="From -2, far below the usual, to 2, far above it.")
    hidden: Hidden


class ObservedCells(Columns, FrameNote):
    pass


class ForecastCells(Columns, IssueNote):
    lower: Flat
    upper: Flat


class Cells(Answer):
    time: Start
    unit: Unit
    observed: ObservedCells | None
    forecast: ForecastCells | None


class Point(Schema):
    value: float | None
    per_km2: float | None
    usual: float | None
    ratio: float | None = Field(description="The value over the usual.")
    level: Literal["far below", "below", "usual", "above", "far above"] | None
    status: Literal["ok", "partial", "hidden", "missing"]


class ObservedPoint(Point, FrameNote):
    pass


class ForecastPoint(Point, IssueNote):
    lower: float | None
    upper: float | None


class Points(Schema):
    observed: ObservedPoint | None
    forecast: ForecastPoint | None


class Zone(Schema):
    name: str
    area_km2: float = Field(description="The part that is on the grid.")
    capacity: float | None


class ZoneHour(Zone, Points):
    pass


class Zones(Answer):
    time: Start
    unit: Unit
    zones: list[ZoneHour]


class SeriesHour(Points):
    time: Start


class Series(Answer):
    zone: str | None = None
    row: int | None = None
    col: int | None = None
    unit: Unit
    capacity: float | None
    hours: list[SeriesHour]


class City(Schema):
    name: str
    timezone: str
    simulated: bool
    unit: Unit
    threshold: int = Field(description="Site counts under this are hidden; 0 if nothing is.")
    alert_ratio: float
    grid: Grid
    zones: list[Zone]


class Update(Answer):
    version: str = Field(description="Changes with each new or revised frame, forecast and alert.")
    reason: str | None = Field(description="Why the feed is stale.")
    frames_until: datetime | None = Field(description="The end of the last closed hour.")
    forecast: IssueNote | None
