"""Fit before the test hours, then forecast each of them from what was known at the time."""

from dataclasses import dataclass

import numpy as np

from nowcast.arrays import Floats
from nowcast.errors import NowcastError
from nowcast.models.history import History
from nowcast.models.model import fit_model
from nowcast.models.scores import Scores


@dataclass(frozen=True)
class Backtest:
    model: str
    hours: range
    forecasts: Floats  # (hours, rows, cols), each made one hour ahead
    scores: Scores


def backtest(name: str, history: History, test_hours: int) -> Backtest:
    if not 0 < test_hours < len(history):
        raise NowcastError(f"{len(history)} hours are stored, so --test-hours cannot be {test_hours}.")
    hours = range(history.end - test_hours, history.end)
    issuer = fit_model(name, history.until(hours.start)).issuer()
    forecasts, scores = [], Scores()
    for hour in hours:
        prediction = issuer.issue(history.until(hour), 1)
        forecasts.append(prediction.value[0])
        scores += prediction.scores(history.values[hour - history.start])
    return Backtest(name, hours, np.stack(forecasts), scores)
