"""Routes for whole grids: frames, forecasts and their files."""

import tempfile
from functools import lru_cache
from itertools import islice
from pathlib import Path as FilePath
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from nowcast.feed import exports
from nowcast.feed.messages import encode, forecast_messages, frame_message
from nowcast.feed.ranges import parse_time, stored_between
from nowcast.feed.reader import NotFoundError
from nowcast.frames.grids import Forecast
from nowcast.hours import DAY_HOURS, time_of
from nowcast.models.protocol import MAX_HORIZON
from nowcast.web import schemas
from nowcast.web.site import SLOW, Site, TheSite, When

router = APIRouter()
MAX_FILE_HOURS = 32 * DAY_HOURS
MAX_FILE_VALUES = 8_000_000
MAX_GEOJSON_FEATURES = 250_000
_MEDIA_TYPES = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "geojson": "application/geo+json",
    "tif": "image/tiff; application=geotiff; profile=cloud-optimized",
    "nc": "application/x-netcdf",
}
Format = Literal["csv", "parquet", "geojson", "tif", "nc"]
Moment = Annotated[str, Path(description="`latest`, or a time in ISO 8601.", examples=["latest"])]
ByZone = Annotated[bool, Query(description="Zone totals in place of cells; as csv, parquet or geojson.")]


@router.get("/frames/{time}", response_model=schemas.Frame)
def frame(site: TheSite, time: Moment) -> Response:
    """The frame of the hour that holds `time`. `latest` is the last hour that has closed."""
    now, closed = site.clock(), site.closed()
    hour = site.hour(time, closed[-1])
    version = site.reader.archive.versions.of([hour]).get(hour)
    if version is None and hour not in closed:
        raise NotFoundError(
            f"No frame is stored for {time_of(hour).isoformat()}; see /api/status for the last."
        )
    return Response(
        _frame_json(site, hour, version, site.is_old(now, closed.stop)), media_type="application/json"
    )


@lru_cache(4)
def _frame_json(site: Site, hour: int, _version: str | None, stale: bool) -> bytes:
    (stored,) = site.reader.archive.frames(range(hour, hour + 1))
    return encode({**frame_message(site.city, stored), "stale": stale})


@router.get("/forecasts/{issued}", response_model=schemas.Forecast)
def forecast(
    site: TheSite, issued: Moment, hours: Annotated[int, Query(ge=1, le=MAX_HORIZON)] = 2
) -> Response:
    """The first `hours` of the forecast issued at that time. `latest` is the newest of each hour."""
    forecast = _issued(site, issued)
    if issued == "latest":
        newest = filter(None, site.reader.said(range(forecast.hour, forecast.hour + hours)))
        messages = [next(forecast_messages(site.city, one.forecast, one.issue)) for one in newest]
    else:
        messages = list(islice(forecast_messages(site.city, forecast), hours))
    return site.answer({"hours": messages})


@router.get("/files/frames.{extension}", response_class=FileResponse, dependencies=[SLOW])
def frames_file(
    site: TheSite, extension: Format, start: When = None, end: When = None, zones: ByZone = False
) -> Response:
    """Frames from `start` up to `end`, by default the last day's.

    Up to 768 hours and 8 million values, or 250,000 in GeoJSON.
    """
    closed = site.closed()
    most = MAX_GEOJSON_FEATURES if extension == "geojson" else MAX_FILE_VALUES
    most = min(max(most // max(len(site.zones) if zones else site.city.grid.cells, 1), 1), MAX_FILE_HOURS)
    asked = site.hours(start, end, range(closed.stop - min(DAY_HOURS, most), closed.stop), most)
    hours = stored_between(time_of(asked.start), time_of(asked.stop), closed, site.city.timezone)
    with _Download(site, "frames", hours.start, extension) as download:
        exports.export_frames(site.reader, hours, download.path, zones)
    return download.response()


@router.get("/files/forecast.{extension}", response_class=FileResponse, dependencies=[SLOW])
def forecast_file(site: TheSite, extension: Format, issued: When = None, zones: ByZone = False) -> Response:
    """Every hour of the forecast that was issued at that time, by default the last on the hour."""
    forecast = _issued(site, issued or "latest")
    with _Download(site, "forecast", forecast.hour, extension) as download:
        exports.export_forecast(site.reader, forecast, download.path, zones)
    return download.response()


def _issued(site: Site, time: str) -> Forecast:
    return site.reader.forecast(None if time == "latest" else parse_time(time, site.city.timezone))


class _Download:
    """A file that is deleted once it has been sent, or could not be written."""

    def __init__(self, site: Site, name: str, hour: int, extension: Format) -> None:
        self._site, self._extension = site, extension
        self._folder = tempfile.TemporaryDirectory(prefix="nowcast-")
        self.path = FilePath(
            self._folder.name, f"{site.city.name}-{name}-{time_of(hour):%Y%m%dT%H}Z.{extension}"
        )

    def __enter__(self) -> "_Download":
        return self

    def __exit__(self, fault: object, *_: object) -> None:
        if fault:
            self._folder.cleanup()

    def response(self) -> FileResponse:
        return FileResponse(
            self.path,
            filename=self.path.name,
            media_type=_MEDIA_TYPES[self._extension],
            headers={"Nowcast-Stale": str(self._site.why_stale() is not None).lower()},
            background=BackgroundTask(self._folder.cleanup),
        )
