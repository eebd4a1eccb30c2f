"""Why a model forecasts what it does: for one cell, and over the city."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from nowcast.arrays import Floats, Ints
from nowcast.errors import NowcastError
from nowcast.evaluation.attribution import BASE, Attributor
from nowcast.frames.derive import Frames
from nowcast.hours import DAY_HOURS, time_of
from nowcast.inputs import load_history, stored_hours
from nowcast.models.history import LOOKBACK_HOURS, SLOT_LOOKBACK_HOURS, History
from nowcast.models.issuer import forecast
from nowcast.models.model import Model
from nowcast.models.parts import HISTORY, Part
from nowcast.models.protocol import Forecaster
from nowcast.models.table import create

# The CA+LSTM paper's seven categories, and its three groups.
GROUPS = {
    "history": "temporal",
    "current time": "temporal",
    "neighbours": "spatial",
    "land use": "spatial",
    "buildings": "spatial",
    "roads": "spatial",
    "weather": "natural",
}
_CITYWIDE_FORECASTS = 1_440
_PAST_FRAMES = (HISTORY, "past_frames")  # what a family without named inputs forecasts from
_RANKED_HOURS, _RANKED_STRIDE = 24, 7  # every hour of the day, over a week
_BACKGROUND_HOURS, _BACKGROUND_STRIDE, _BACKGROUND_CELLS = 8, 21, 16
_DRAWS_FOR_A_CELL, _DRAWS_FOR_A_RANKING = 256, 24

# A server explains cell after cell against the same background.
_attributors: WeakKeyDictionary[Forecaster, tuple[list[int], Attributor]] = WeakKeyDictionary()


class HiddenCell(NowcastError):
    """The privacy threshold hides the cell."""


@dataclass(frozen=True)
class CellExplanation:
    """`base` and the contributions of any one of the three lists add up to `forecast`."""

    time: str
    row: int
    col: int
    unit: str
    model: str
    forecast: float
    base: float
    variables: list[dict[str, Any]]
    categories: list[dict[str, Any]]
    groups: list[dict[str, Any]]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Ranking:
    """A variable's importance is its mean absolute contribution; a category adds up its variables'."""

    model: str
    forecasts: int  # how many were explained
    variables: list[dict[str, Any]]
    categories: list[dict[str, Any]]
    groups: list[dict[str, Any]]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def metrics(self) -> dict[str, float]:
        return {
            f"shap_{one['name'].replace(' ', '_')}": one["share"] for one in self.categories + self.groups
        }


def explain_cell(
    frames: Frames, model: Model | str, row: int, col: int, hour: int | None = None
) -> CellExplanation:
    """The forecast of `hour`, by default the next, as of its start. `model` may be a baseline's name."""
    (rows, cols), stored = frames.city.grid.shape, stored_hours(frames)
    hour = stored.stop if hour is None else hour
    if not (0 <= row < rows and 0 <= col < cols):
        raise NowcastError(
            f"There is no cell ({row}, {col}); rows run 0 to {rows - 1}, columns 0 to {cols - 1}."
        )
    if not stored.start < hour <= stored.stop:
        first, last = (time_of(each).isoformat() for each in (stored.start + 1, stored.stop))
        raise NowcastError(
            f"Only forecasts one hour ahead are explained; choose an hour from {first} to {last}."
        )
    name, forecaster = (
        (model, create(model)) if isinstance(model, str) else (model.card.name, model.forecaster)
    )
    shares = _explain(forecaster, _history(frames, range(stored.start, hour)), row * cols + col)
    value = float(shares.sum(skipna=False))
    if _is_hidden(frames, hour, row, col, value):
        raise HiddenCell(f"Cell ({row}, {col}) is under the privacy threshold at that hour; choose another.")
    if np.isnan(value):
        raise NowcastError(
            f"Cell ({row}, {col}) has never been observed, so it has no forecast; choose another."
        )
    tables = _levels(shares.drop(BASE).to_frame("contribution"))
    return CellExplanation(
        time_of(hour).isoformat(), row, col, frames.unit, name, value, float(shares[BASE]), *tables
    )


def rank_inputs(model: Model, history: History, forecasts: int = 240) -> Ranking:
    """From about that many next-hour forecasts, of cells drawn from the whole city over its last week."""
    hours = _sample_hours(history, _RANKED_HOURS, _RANKED_STRIDE)
    samples = _sample_cells(history, hours, -(-forecasts // len(hours)))
    if parts := _stacked_parts(model.forecaster, history, samples):
        shares = Attributor(parts).attribute(parts, _DRAWS_FOR_A_RANKING).drop(columns=BASE)
    else:
        values = _sampled_forecasts(model.forecaster, history, samples)
        shares = pd.DataFrame({_PAST_FRAMES: values - np.nanmean(values)})
    importance = shares.abs().mean()
    table = pd.DataFrame({"importance": importance, "share": importance / (importance.sum() or 1)})
    return Ranking(model.card.name, len(shares), *_levels(table))


def rank_citywide(frames: Frames, model: Model) -> Ranking:
    return rank_inputs(model, _history(frames, stored_hours(frames)), _CITYWIDE_FORECASTS)


def _history(frames: Frames, hours: range) -> History:
    return load_history(frames, hours[-LOOKBACK_HOURS:], slot_hours=SLOT_LOOKBACK_HOURS)


def _explain(forecaster: Forecaster, history: History, cell: int) -> pd.Series:
    hours = _sample_hours(history, _BACKGROUND_HOURS, _BACKGROUND_STRIDE)
    samples, this = _sample_cells(history, hours, _BACKGROUND_CELLS), {history.end: np.array([cell])}
    if not (parts := _stacked_parts(forecaster, history, this)):
        base = np.nanmean(_sampled_forecasts(forecaster, history, samples))
        return pd.Series({BASE: base, _PAST_FRAMES: _sampled_forecasts(forecaster, history, this)[0] - base})
    known_hours, attributor = _attributors.get(forecaster, ([], None))
    if attributor is None or known_hours != hours:
        attributor = Attributor(_stacked_parts(forecaster, history, samples))
        _attributors[forecaster] = hours, attributor
    shares = attributor.attribute(parts, _DRAWS_FOR_A_CELL).iloc[0]
    if not history.at(history.end - 1)[cell] > 0:  # an empty or unseen cell's forecast may overrule the model
        shares[_PAST_FRAMES] = _sampled_forecasts(forecaster, history, this)[0] - shares.sum()
    return shares


def _is_hidden(frames: Frames, hour: int, row: int, col: int, value: float) -> bool:
    """In this forecast, in the one that was published, or in the hour's own frame."""
    published = frames.store.forecasts.read(hour)
    return bool(
        frames.hides(np.full((1, *frames.city.grid.shape), value), hour)[0, row, col]
        or (published and published.hidden[0, row, col])
        or frames.read(hour).hidden[row, col]
    )


def _sample_hours(history: History, count: int, stride: int) -> list[int]:
    """The latest multiples of `stride` that follow an observed hour, if possible with a day behind them."""
    hours = range(history.end, history.start, -1)
    observed = [hour for hour in hours if np.isfinite(history.values[hour - 1 - history.start]).any()]
    if not observed:
        raise NowcastError("There are no frames before that hour to forecast from; choose a later one.")
    chosen = [hour for hour in observed if hour % stride == 0 and hour > history.start + DAY_HOURS]
    return chosen[:count] or observed[:1]


def _sample_cells(history: History, hours: Sequence[int], count: int) -> dict[int, Ints]:
    random = np.random.default_rng(0)
    return {
        hour: random.permutation(np.flatnonzero(np.isfinite(history.at(hour - 1))))[:count] for hour in hours
    }


def _stacked_parts(forecaster: Forecaster, history: History, samples: dict[int, Ints]) -> list[Part]:
    hourly = [forecaster.parts(history.until(hour).recent(), cells) for hour, cells in samples.items()]
    return [
        replace(same[0], inputs=np.concatenate([part.inputs for part in same]))
        for same in zip(*hourly, strict=True)
    ]


def _sampled_forecasts(forecaster: Forecaster, history: History, samples: dict[int, Ints]) -> Floats:
    grids = {hour: forecast(forecaster, history.until(hour).recent(), 1) for hour in samples}
    return np.concatenate([grids[hour].ravel()[cells] for hour, cells in samples.items()], dtype=float)


def _levels(variables: pd.DataFrame) -> list[list[dict[str, Any]]]:
    """From a table indexed by (category, name): variables, categories and groups, each the largest first."""
    variables = variables.rename_axis(["category", "name"])
    categories = variables.groupby("category").sum().reindex(list(GROUPS), fill_value=0.0).rename_axis("name")
    groups = categories.groupby(GROUPS).sum()
    return [
        table.sort_values(table.columns[0], key=abs, ascending=False).reset_index().to_dict("records")
        for table in (variables.swaplevel(), categories, groups)
    ]
