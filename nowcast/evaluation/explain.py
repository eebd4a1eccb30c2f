"""Why a model forecasts what it does: for one cell, and over the city."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from nowcast.arrays import Ints, Mask
from nowcast.errors import NowcastError
from nowcast.evaluation.attribution import BASE, Attributor
from nowcast.frames.derive import Frames
from nowcast.hours import DAY_HOURS, time_of
from nowcast.inputs import load_history, stored_hours
from nowcast.models.history import LOOKBACK_HOURS, SLOT_LOOKBACK_HOURS, History
from nowcast.models.issuer import forecast
from nowcast.models.model import Model
from nowcast.models.parts import HISTORY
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
_DRAWS_FOR_A_CELL, _DRAWS_FOR_A_RANKING = 256, 24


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


class HourExplainer:
    """Forecasts the hour after `history` once, and then explains cell after cell of it."""

    def __init__(self, frames: Frames, model: Model | str, history: History) -> None:
        """`model` may be a baseline's name."""
        self._frames, self.history = frames, history
        self._name, forecaster = (
            (model, create(model)) if isinstance(model, str) else (model.card.name, model.forecaster)
        )
        self._values = forecast(forecaster, history, 1).ravel()
        self._parts = forecaster.parts(history)
        self._attributor = Attributor(self._parts)

    def cell(self, row: int, col: int) -> CellExplanation:
        (rows, cols), hour = self.history.shape, self.history.end
        if not (0 <= row < rows and 0 <= col < cols):
            raise NowcastError(
                f"There is no cell ({row}, {col}); rows run 0 to {rows - 1}, columns 0 to {cols - 1}."
            )
        if self._is_hidden(row, col):
            raise HiddenCell(
                f"Cell ({row}, {col}) is under the privacy threshold at that hour; choose another."
            )
        if np.isnan(self._values[row * cols + col]):
            raise NowcastError(
                f"Cell ({row}, {col}) has never been observed, so it has no forecast; choose another."
            )
        shares = self._shares(row * cols + col)
        figures = float(shares.sum()), float(shares[BASE])
        tables = _levels(shares.drop(BASE).to_frame("contribution"))
        time, unit = time_of(hour).isoformat(), self._frames.unit
        return CellExplanation(time, row, col, unit, self._name, *figures, *tables)

    def _shares(self, cell: int) -> pd.Series:
        value = float(self._values[cell])
        if not self._parts:
            base = np.nanmean(self._values, dtype=float)
            return pd.Series({BASE: base, _PAST_FRAMES: value - base})
        inputs = [part.inputs[[cell]] for part in self._parts]
        shares = self._attributor.attribute(inputs, _DRAWS_FOR_A_CELL).iloc[0]
        if value == 0:  # a cell that has long been empty overrules the model
            shares[_PAST_FRAMES] = -shares.sum()
        return shares

    def _is_hidden(self, row: int, col: int) -> bool:
        """In this forecast, in the one that was published, or in the hour's own frame."""
        frames, hour = self._frames, self.history.end
        published = frames.store.forecasts.read(hour)
        return bool(
            frames.hides(self._values.reshape(1, *self.history.shape), hour)[0, row, col]
            or (published and published.hidden[0, row, col])
            or frames.read(hour).hidden[row, col]
        )


def explain_cell(
    frames: Frames, model: Model | str, row: int, col: int, hour: int | None = None
) -> CellExplanation:
    """The forecast of `hour`, by default the next, as of its start."""
    return HourExplainer(frames, model, _history(frames, hours_before(frames, hour))).cell(row, col)


def hours_before(frames: Frames, hour: int | None) -> range:
    """The stored hours from which `hour` was forecast."""
    stored = stored_hours(frames)
    if hour is not None and not stored.start < hour <= stored.stop:
        first, last = (time_of(each).isoformat() for each in (stored.start + 1, stored.stop))
        raise NowcastError(
            f"Only forecasts one hour ahead are explained; choose an hour from {first} to {last}."
        )
    return range(stored.start, hour or stored.stop)


def rank_trained(model: Model, history: History) -> Ranking:
    """From a sample of the cells and hours that the model was trained on, which it keeps."""
    if parts := model.forecaster.parts(history.recent()):
        inputs = [part.background for part in parts]
        return _ranking(model, Attributor(parts).attribute(inputs, _DRAWS_FOR_A_RANKING))
    return _rank_week(model, history, np.isfinite(history.values))


def rank_citywide(frames: Frames, model: Model) -> Ranking:
    history = _history(frames, stored_hours(frames))
    shown = np.isfinite(history.values) & ~frames.hides(history.values, history.start)
    return _rank_week(model, history, shown)


def _rank_week(model: Model, history: History, shown: Mask) -> Ranking:
    """From next-hour forecasts of cells drawn from the whole city, over its last week."""
    inputs, values, parts = [], [], []
    for hour, cells in _sample(history, shown).items():
        known = history.until(hour).recent()
        if parts := model.forecaster.parts(known):
            inputs.append([part.inputs[cells] for part in parts])
        else:
            values.extend(forecast(model.forecaster, known, 1).ravel()[cells].tolist())
    if not parts:
        return _ranking(model, pd.DataFrame({_PAST_FRAMES: np.array(values) - np.nanmean(values)}))
    stacked = [np.concatenate(same) for same in zip(*inputs, strict=True)]
    return _ranking(model, Attributor(parts).attribute(stacked, _DRAWS_FOR_A_RANKING))


def _ranking(model: Model, shares: pd.DataFrame) -> Ranking:
    importance = shares.drop(columns=[BASE], errors="ignore").abs().mean()
    table = pd.DataFrame({"importance": importance, "share": importance / (importance.sum() or 1)})
    return Ranking(model.card.name, len(shares), *_levels(table))


def _history(frames: Frames, hours: range) -> History:
    return load_history(frames, hours[-LOOKBACK_HOURS:], slot_hours=SLOT_LOOKBACK_HOURS)


def _sample(history: History, shown: Mask) -> dict[int, Ints]:
    """Cells by hour, oldest first. Each was shown an hour before, if possible with a day behind it."""
    hours = range(history.end, history.start, -1)
    observed = [hour for hour in hours if shown[hour - 1 - history.start].any()]
    if not observed:
        raise NowcastError("Every cell is hidden or missing in the last frames; there is nothing to rank.")
    chosen = [hour for hour in observed if hour % _RANKED_STRIDE == 0 and hour > history.start + DAY_HOURS]
    chosen, random = chosen[:_RANKED_HOURS] or observed[:1], np.random.default_rng(0)
    count = -(-_CITYWIDE_FORECASTS // len(chosen))
    return {
        hour: random.permutation(np.flatnonzero(shown[hour - 1 - history.start]))[:count]
        for hour in reversed(chosen)
    }


def _levels(variables: pd.DataFrame) -> list[list[dict[str, Any]]]:
    """From a table indexed by (category, name): variables, categories and groups, each the largest first."""
    variables = variables.rename_axis(["category", "name"])
    categories = variables.groupby("category").sum().reindex(list(GROUPS), fill_value=0.0).rename_axis("name")
    groups = categories.groupby(GROUPS).sum()
    return [
        table.sort_values(table.columns[0], key=abs, ascending=False).reset_index().to_dict("records")
        for table in (variables.swaplevel(), categories, groups)
    ]
