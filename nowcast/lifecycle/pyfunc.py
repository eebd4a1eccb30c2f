"""What `mlflow.pyfunc.load_model` loads: recent frames in, the next two hours out."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from nowcast.city.calendar import Calendar
from nowcast.city.weather import QUANTITIES
from nowcast.errors import NowcastError
from nowcast.lifecycle.package import LABEL
from nowcast.models.history import LOOKBACK_HOURS, History
from nowcast.models.model import load_model

_CELL = [
    ColSpec("string", "time"),
    ColSpec("long", "row"),
    ColSpec("long", "col"),
    ColSpec("double", "value"),
]
SIGNATURE = ModelSignature(
    inputs=Schema([*_CELL, *(ColSpec("double", name, required=False) for name in QUANTITIES)]),
    outputs=Schema([*_CELL, ColSpec("double", "lower"), ColSpec("double", "upper")]),
)


class TableModel:
    def __init__(self, folder: Path) -> None:
        self._model = load_model(folder)
        city = json.loads((folder / LABEL).read_bytes())
        self._shape = city["grid"]["rows"], city["grid"]["cols"]
        self._calendar = Calendar(city["timezone"], city["country"])

    def predict(self, frames: pd.DataFrame) -> pd.DataFrame:
        """`frames` is a table as `nowcast export` writes it, with weather columns if there are any."""
        history = self._history(frames)
        prediction = self._model.issuer().issue(history, 2)
        horizon, row, col = np.indices(prediction.value.shape).reshape(3, -1)
        times = pd.to_datetime(history.end + horizon, unit="h", utc=True).strftime("%Y-%m-%dT%H:%M:%S+00:00")
        grids = {
            name: getattr(prediction, name).ravel().astype(float) for name in ("value", "lower", "upper")
        }
        return pd.DataFrame({"time": times, "row": row, "col": col, **grids})

    def _history(self, frames: pd.DataFrame) -> History:
        rows, cols = self._shape
        if (
            frames.empty
            or not (frames["row"].between(0, rows - 1) & frames["col"].between(0, cols - 1)).all()
        ):
            raise NowcastError(f"This model takes frames of {rows} rows and {cols} columns.")
        hours = pd.to_datetime(frames["time"], utc=True).to_numpy("datetime64[h]").astype(np.int64)
        recent = hours > hours.max() - LOOKBACK_HOURS
        frames, start = frames[recent], int(hours[recent].min())
        index = hours[recent] - start
        values = np.full((index.max() + 1, rows, cols), np.nan, np.float32)
        values[index, frames["row"], frames["col"]] = frames["value"]
        weather = np.full((len(values), len(QUANTITIES)), np.nan, np.float32)
        weather[index] = frames.reindex(columns=list(QUANTITIES))
        return History(start, values, weather, self._calendar)


def _load_pyfunc(path: str) -> TableModel:
    """MLflow calls this by name."""
    return TableModel(Path(path))
