"""Frames, forecasts and alerts as the JSON that goes on the public topics."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from nowcast.arrays import Floats, Mask
from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.frames.forecast_store import Issue
from nowcast.frames.grids import Forecast, Frame
from nowcast.hours import time_of

if TYPE_CHECKING:
    from nowcast.feed.crowding import Alert

Message = dict[str, Any]
ALERT_SCHEMA = "nowcast.alert/1"
FRAME_SCHEMA = "nowcast.frame/1"
FORECAST_SCHEMA = "nowcast.forecast/1"


def frame_message(city: City, frame: Frame) -> Message:
    fields = {
        "time": time_of(frame.hour),
        "minutes": frame.minutes,
        "revision": frame.revision,
        "unit": frame.unit,
        "flags": frame.flags,
    }
    return _message(FRAME_SCHEMA, city, fields, frame.hidden, value=frame.values)


def forecast_messages(city: City, forecast: Forecast, issue: Issue | None = None) -> Iterator[Message]:
    """A message per horizon, the nearest first. Hours cut from a longer forecast need its `issue`."""
    issue = issue or (forecast.hour, forecast.minutes)
    for index, hour in enumerate(forecast.hours):
        fields = {"time": time_of(hour), **issue_fields(forecast, issue, hour)}
        grids = {name: getattr(forecast, name)[index] for name in ("value", "lower", "upper")}
        yield _message(FORECAST_SCHEMA, city, fields, forecast.hidden[index], **grids)


def issue_fields(forecast: Forecast, issue: Issue, hour: int) -> Message:
    """What goes with every forecast of `hour`, wherever it is shown."""
    return {
        "issued": time_of(*issue),
        "horizon": hour - issue[0] + 1,
        "unit": forecast.unit,
        "model": forecast.model,
        "model_version": forecast.model_version,
        "flags": forecast.flags,
    }


def encode(message: object) -> bytes:
    """JSON, with null for NaN."""
    return orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY)


def encode_frame(city: City, frame: Frame) -> bytes:
    return encode(frame_message(city, frame))


def encode_forecast(city: City, forecast: Forecast) -> Iterator[bytes]:
    return map(encode, forecast_messages(city, forecast))


def encode_alert(city: City, alert: "Alert") -> bytes:
    return encode({"schema": ALERT_SCHEMA, "city": city.name, **alert.model_dump(exclude={"ended"})})


def decode_frame(message: bytes) -> dict[str, object]:
    frame: dict[str, object] = orjson.loads(message)
    if frame.get("schema") != FRAME_SCHEMA:
        raise NowcastError(f"A message on the frames topic is not {FRAME_SCHEMA}; upgrade nowcast.")
    return frame


def _message(schema: str, city: City, fields: Message, hidden: Mask, **grids: Floats) -> Message:
    shown = {name: np.ascontiguousarray(np.where(hidden, np.nan, grid)) for name, grid in grids.items()}
    about = {"schema": schema, "city": city.name, "grid": city.grid.model_dump()}
    return {**about, **fields, **shown, "hidden": np.flatnonzero(hidden)}
