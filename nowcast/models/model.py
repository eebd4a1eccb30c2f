"""A fitted forecaster with its card: the unit that is saved, registered and served."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from nowcast.errors import NowcastError
from nowcast.hours import DAY_HOURS, WEEK_HOURS
from nowcast.models.history import History
from nowcast.models.issuer import Issuer
from nowcast.models.protocol import Forecaster
from nowcast.models.scores import Scores
from nowcast.models.table import create

FORMAT_VERSION = 1
MIN_TRAINING_HOURS = 3 * DAY_HOURS
_CARD = "card.json"


@dataclass(frozen=True)
class Card:
    name: str
    start: int  # the model saw the hours from `start` up to `end`
    end: int
    validation_hours: int  # the last of those hours
    validation: dict[str, float]  # next-hour scores on them: mae, rmse, persistence_mae, seasonal_mae
    widths: list[list[float]]
    format: int = FORMAT_VERSION


@dataclass(frozen=True)
class Model:
    card: Card
    forecaster: Forecaster

    def issuer(self) -> Issuer:
        return Issuer(self.forecaster, self.card.widths)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _CARD).write_text(json.dumps(asdict(self.card), indent=1), encoding="utf-8")
        self.forecaster.save(folder)


def load_model(folder: Path) -> Model:
    fields = json.loads((folder / _CARD).read_bytes())
    if fields["format"] > FORMAT_VERSION:
        raise NowcastError(f"The model has format {fields['format']}, which is newer; upgrade nowcast.")
    forecaster = create(fields["name"])
    forecaster.load(folder)
    return Model(Card(**fields), forecaster)


def fit_model(name: str, history: History) -> Model:
    forecaster = create(name)
    observed = np.flatnonzero(np.isfinite(history.values).any(axis=(1, 2)))
    if len(observed) < MIN_TRAINING_HOURS:
        raise NowcastError(
            f"Training needs {MIN_TRAINING_HOURS} hours of frames (three days), "
            f"and there are {len(observed)}; ingest more first."
        )
    first_held_out = int(observed[-min(len(observed) // 6, WEEK_HOURS)])
    validation_hours = len(history) - first_held_out
    forecaster.fit(history, validation_hours)

    issuer = Issuer(forecaster)
    scores = _score(issuer, history, validation_hours)
    validation = {"mae": scores.mae, "rmse": scores.rmse}
    for baseline in ("persistence", "seasonal"):
        validation[f"{baseline}_mae"] = _score(Issuer(create(baseline)), history, validation_hours).mae
    known = {key: score for key, score in validation.items() if score is not None}
    card = Card(name, history.start, history.end, validation_hours, known, issuer.widths.tolist())
    forecaster.refit(history)
    return Model(card, forecaster)


def _score(issuer: Issuer, history: History, hours: int) -> Scores:
    scores = Scores()
    for hour in range(history.end - hours, history.end):
        scores += issuer.issue(history.until(hour), 2).scores(history.values[hour - history.start])
    return scores
