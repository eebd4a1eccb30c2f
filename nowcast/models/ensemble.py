"""A weighted mean of the served families."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from nowcast.arrays import Floats
from nowcast.models.history import History
from nowcast.models.learner import Learner, iterate
from nowcast.models.lessons import Table
from nowcast.models.parts import Part
from nowcast.models.protocol import Forecaster
from nowcast.models.storage import load_json, save_json
from nowcast.models.table import create

_TRUSTED_HOURS = 168  # with this many validation hours, the weights are half fitted and half equal
_MAX_SAMPLES = 200_000


def blend_weights(forecasts: Floats, truth: Floats) -> Floats:
    """For (members, hours, cells): the shares of least absolute error, drawn towards equal ones."""
    seen = np.isfinite(forecasts.sum(axis=0) + truth)
    errors = (forecasts - truth)[:, seen].astype(float)
    errors = errors[:, :: errors.shape[1] // _MAX_SAMPLES + 1]
    weights = equal = np.full(len(forecasts), 1 / len(forecasts))
    for step in range(200 if errors.size else 0):  # Frank-Wolfe, which stays among the valid shares
        best = np.argmin(errors @ np.sign(weights @ errors))
        weights = weights + (np.eye(len(weights))[best] - weights) * 2 / (step + 3)
    trust = len(truth) / (len(truth) + _TRUSTED_HOURS)
    return np.asarray(trust * weights + (1 - trust) * equal)


class Ensemble(Forecaster):
    """Its members were fitted on the same hours, so one member's first stage serves them all."""

    members: dict[str, Learner]
    weights: dict[str, float]

    def blend(self, members: Mapping[str, Forecaster], weights: Floats) -> None:
        self.members = {name: member for name, member in members.items() if isinstance(member, Learner)}
        self.weights = dict(zip(self.members, weights.tolist(), strict=True))
        self.is_warm_started = any(member.is_warm_started for member in members.values())
        self._encoder = next(iter(self.members.values())).encoder
        for name, member in self.members.items():
            self.members[name] = copy.copy(member)
            self.members[name].encoder = self._encoder

    def predict(self, history: History, horizons: int) -> Floats:
        return iterate(self._encoder, self._next_hour, history, horizons)

    def _next_hour(self, table: Table, history: History) -> Floats:
        shares = [self.weights[name] * one.next_hour(table, history) for name, one in self.members.items()]
        return np.asarray(np.sum(shares, axis=0))

    def parts(self, history: History) -> list[Part]:
        table = self._encoder.table(history)
        return [
            replace(member.part(table, history), weight=self.weights[name])
            for name, member in self.members.items()
        ]

    def save(self, folder: Path) -> None:
        save_json(folder, "weights", self.weights)
        for name, member in self.members.items():
            (folder / name).mkdir(exist_ok=True)
            member.save(folder / name)

    def load(self, folder: Path) -> None:
        weights = load_json(folder, "weights")
        members = {name: create(name) for name in weights}
        for name, member in members.items():
            member.load(folder / name)
        self.blend(members, np.array(list(weights.values())))
