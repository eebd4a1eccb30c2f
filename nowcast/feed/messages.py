"""Frames, forecasts and alerts as the JSON that goes on the public topics."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import orjson

from nowcast.arrays import Floats, Mask
from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.frames.grids import Forecast, Frame
from nowcast.hours import time_of

if TYPE_CHECKING:
    from nowcast.feed.crowding import Alert

ALERT_SCHEMA = "nowcast.alert/1"
FRAME_SCHEMA = "nowcast.frame/1"
FORECAST_SCHEMA = "nowcast.forecast/1"


def encode_frame(city: City, frame: Frame) -> bytes:
    fields = {
        "time": time_of(frame.hour),
        "minutes": frame.minutes,
        "revision": frame.revision,
        "unit": frame.unit,
        "flags": frame.flags,
    }
    return _encode(FRAME_SCHEMA, city, fields, frame.hidden, value=frame.values)


def encode_forecast(city: City, forecast: Forecast) -> Iterator[bytes]:
    """A message per horizon, the nearest first."""
    for index, hour in enumerate(forecast.hours):
        fields = {
            "time": time_of(hour),
            "issued": time_of(forecast.hour, forecast.minutes),
            "horizon": index + 1,
            "unit": forecast.unit,
            "model": forecast.model,
            "model_version": forecast.model_version,
            "flags": forecast.flags,
        }
        grids = {name: getattr(forecast, name)[index] for name in ("value", "lower", "upper")}
        yield _encode(FORECAST_SCHEMA, city, fields, forecast.hidden[index], **grids)


def encode_alert(city: City, alert: "Alert") -> bytes:
    return orjson.dumps({"schema": ALERT_SCHEMA, "city": city.name, **alert.model_dump(exclude={"ended"})})


def decode_frame(message: bytes) -> dict[str, object]:
    frame: dict[str, object] = orjson.loads(message)
    if frame.get("schema") != FRAME_SCHEMA:
        raise NowcastError(f"A message on the frames topic is not {FRAME_SCHEMA}; upgrade nowcast.")
    return frame


def _encode(schema: str, city: City, fields: dict[str, object], hidden: Mask, **grids: Floats) -> bytes:
    shown = {name: np.ascontiguousarray(np.where(hidden, np.nan, grid)) for name, grid in grids.items()}
    message = {"schema": schema, "city": city.name, "grid": city.grid.model_dump(), **fields, **shown}
    return orjson.dumps({**message, "hidden": np.flatnonzero(hidden)}, option=orjson.OPT_SERIALIZE_NUMPY)
