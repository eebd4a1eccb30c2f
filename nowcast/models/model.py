"""A fitted forecaster with its card: the unit that is saved, registered and served."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from nowcast.arrays import Floats
from nowcast.errors import NowcastError
from nowcast.hours import DAY_HOURS, WEEK_HOURS
from nowcast.models.ensemble import Ensemble, blend_weights
from nowcast.models.history import History
from nowcast.models.intervals import Intervals, Outcome
from nowcast.models.issuer import Issuer, forecast
from nowcast.models.protocol import MAX_HORIZON, Forecaster
from nowcast.models.refresh import Refresher
from nowcast.models.scores import Scores
from nowcast.models.storage import load_arrays, load_json, save_arrays, save_json
from nowcast.models.table import ENSEMBLE, MEMBERS, create

FORMAT_VERSION = 1
MIN_TRAINING_HOURS = 3 * DAY_HOURS
# Every horizon is tried from this many validation hours: more where that is cheap.
_FEW_LONG_FORECASTS, _MANY_LONG_FORECASTS, _SMALL_CITY_CELLS = 5, 14, 2000

HeldOut = dict[int, Floats]  # by validation hour: the grids forecast from it, before the model had seen it


@dataclass(frozen=True)
class Card:
    name: str
    start: int  # the model saw the hours from `start` up to `end`
    end: int
    validation_hours: int  # the last of those hours
    validation: dict[str, float]  # next-hour scores on them: mae, rmse, persistence_mae, seasonal_mae
    shape: tuple[int, int]
    settings: dict[str, str | float] = field(default_factory=dict)
    warm_start: bool = False
    format: int = FORMAT_VERSION


@dataclass(frozen=True)
class Model:
    card: Card
    forecaster: Forecaster
    intervals: Intervals = field(default_factory=Intervals)
    refresher: Refresher | None = None
    held_out: HeldOut = field(default_factory=dict)  # kept by the ensemble's members

    def issuer(self) -> Issuer:
        return Issuer(self.forecaster, self.intervals, self.refresher, self.card.end, self.card.shape)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_json(folder, "card", asdict(self.card))
        save_arrays(folder, "intervals", vars(self.intervals))
        save_arrays(folder, "refresher", vars(self.refresher) if self.refresher else {})
        save_arrays(folder, "held-out", {str(hour): grids for hour, grids in self.held_out.items()})
        self.forecaster.save(folder)


def load_model(folder: Path) -> Model:
    fields = load_json(folder, "card")
    if fields["format"] > FORMAT_VERSION:
        raise NowcastError(f"The model has format {fields['format']}, which is newer; upgrade nowcast.")
    forecaster = create(fields["name"])
    forecaster.load(folder)
    refresher = load_arrays(folder, "refresher")
    return Model(
        Card(**fields | {"shape": tuple(fields["shape"])}),
        forecaster,
        Intervals(**load_arrays(folder, "intervals")),
        Refresher(**refresher) if refresher else None,
        dict(sorted((int(hour), grids) for hour, grids in load_arrays(folder, "held-out").items())),
    )


def fit_model(
    name: str, history: History, previous: Model | None = None, members: Sequence[Model] = ()
) -> Model:
    """Start from `previous` where it suits. The ensemble blends `members`, or else fits its own."""
    forecaster = create(name)
    hours = validation_hours_of(history)
    validation_hours = history.end - hours[0]
    if isinstance(forecaster, Ensemble):
        members = members or [fit_model(member, history) for member in MEMBERS]
        held_out = _blend(forecaster, members, history)
    else:
        # A model that has learnt from these validation hours would flatter the scores on them.
        suits = previous and previous.card.end - previous.card.validation_hours <= hours[0]
        forecaster.fit(history, validation_hours, previous.forecaster if previous and suits else None)
        long = _MANY_LONG_FORECASTS if history.values[0].size < _SMALL_CITY_CELLS else _FEW_LONG_FORECASTS
        held_out = _try_out(forecaster, history, hours, long)
        forecaster.refit(history)

    scores = _score(held_out, history)
    validation = {"mae": scores.mae, "rmse": scores.rmse}
    for baseline in ("persistence", "seasonal"):
        validation[f"{baseline}_mae"] = _score(_try_out(create(baseline), history, hours), history).mae
    known = {key: score for key, score in validation.items() if score is not None}
    card = Card(name, history.start, history.end, validation_hours, known, history.shape)
    card = replace(card, settings=_described(forecaster), warm_start=forecaster.is_warm_started)
    refresher = Refresher.fit(history, {hour: grids[0] for hour, grids in held_out.items()})
    intervals = Intervals.fit(_outcomes(held_out, refresher, history))
    return Model(card, forecaster, intervals, refresher, held_out if name in MEMBERS else {})


def validation_hours_of(history: History) -> list[int]:
    """The hours to hold out. A history that is too short to train on is refused."""
    observed = history.start + np.flatnonzero(np.isfinite(history.values).any(axis=(1, 2)))
    if len(observed) < MIN_TRAINING_HOURS:
        raise NowcastError(
            f"Training needs {MIN_TRAINING_HOURS} hours of frames (three days), "
            f"and there are {len(observed)}; ingest more first."
        )
    return list(observed[-min(len(observed) // 6, WEEK_HOURS) :].tolist())


def _try_out(forecaster: Forecaster, history: History, hours: list[int], long_forecasts: int = 0) -> HeldOut:
    # An odd stride, so that the long forecasts start at different times of day.
    long = hours[:: len(hours) // long_forecasts | 1] if long_forecasts else []
    horizons = dict.fromkeys(hours, 1) | {hour: min(MAX_HORIZON, history.end - hour) for hour in long}
    return {hour: forecast(forecaster, history.until(hour).recent(), horizons[hour]) for hour in hours}


def _blend(ensemble: Ensemble, members: Sequence[Model], history: History) -> HeldOut:
    for member in members:
        card = member.card
        if card.name not in MEMBERS or (card.end, card.shape) != (history.end, history.shape):
            raise NowcastError(
                f"The {ENSEMBLE} blends {', '.join(MEMBERS)}, fitted on the same hours and grid as itself; "
                f"this {card.name} is not one of those, so train them together."
            )
    hours = sorted(set.intersection(*(set(member.held_out) for member in members)))
    forecasts = np.array([[member.held_out[hour][0].ravel() for hour in hours] for member in members])
    weights = blend_weights(forecasts, history.at(np.array(hours)))
    ensemble.blend({member.card.name: member.forecaster for member in members}, weights)
    held_out = {}
    for hour in hours:
        grids = list(zip(*(member.held_out[hour] for member in members), strict=False))
        held_out[hour] = np.einsum("m,hmrc->hrc", weights.astype(np.float32), np.array(grids))
    return held_out


def _score(held_out: HeldOut, history: History) -> Scores:
    value = np.array([grids[0].ravel() for grids in held_out.values()])
    return Scores.of(np.where(np.isnan(value), np.nan, history.at(np.array(list(held_out)))), value)


def _outcomes(held_out: HeldOut, refresher: Refresher | None, history: History) -> list[Outcome]:
    outcomes = [
        Outcome(ahead + 1, 0, grid, history.values[hour + ahead - history.start])
        for hour, grids in held_out.items()
        for ahead, grid in enumerate(grids)
    ]
    if refresher and history.slots is not None:
        for hour in list(held_out)[-min(DAY_HOURS, len(history.slots)) :]:
            for seen in range(1, len(refresher.shares) + 1):
                grid, _ = refresher.complete(history.until(hour, seen), held_out[hour][0])
                outcomes.append(Outcome(1, seen, grid, history.values[hour - history.start]))
    return outcomes


def _described(forecaster: Forecaster) -> dict[str, str | float]:
    if isinstance(forecaster, Ensemble):
        return {f"weight_{name}": weight for name, weight in forecaster.weights.items()}
    return asdict(forecaster.settings) | {"head": " ".join(map(str, forecaster.settings.head))}
