"""CA+LightGBM: the transition rule is a sum of trees."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from nowcast.arrays import Floats
from nowcast.models.learner import Learner
from nowcast.models.lessons import Lessons, Table
from nowcast.models.parts import Part
from nowcast.models.protocol import Forecaster

_MAX_ROWS = 250_000
_PATIENCE = 40
_FILE = "trees.txt"


class Trees(Learner):
    _booster: lightgbm.Booster

    def _learn(self, training: Lessons, validation: Lessons, cells: int, previous: Forecaster | None) -> None:
        data = self._dataset(training)
        self._booster = lightgbm.train(
            self._parameters(training),
            data,
            self.settings.updates,
            valid_sets=[self._dataset(validation, data)],
            callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
        )

    def _relearn(self, lessons: Lessons) -> None:
        trees = max(self._booster.best_iteration, 1)
        self._booster = lightgbm.train(self._parameters(lessons), self._dataset(lessons), trees)

    def _parameters(self, lessons: Lessons) -> dict[str, Any]:
        common = {"learning_rate": self.settings.rate, "seed": self.settings.seed, "verbose": -1}
        common |= {"deterministic": True, "force_col_wise": True}
        if self.settings.paper:
            return common | {"objective": "l2"}
        return common | {
            "objective": "huber",
            "alpha": 0.7 * lessons.typical_error,
            "boost_from_average": False,
            "metric": "l1",
            "min_data_in_leaf": 60,
            "feature_fraction": 0.3,
            "max_bin": 63,
        }

    def _dataset(self, lessons: Lessons, training: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        random = np.random.default_rng(self.settings.seed)
        rows = np.sort(random.permutation(np.flatnonzero(lessons.is_known))[:_MAX_ROWS])
        inputs = lessons.inputs.reshape(-1, len(lessons.columns.names))[rows]
        base, truth = lessons.base.ravel()[rows], lessons.truth.ravel()[rows]
        if self.settings.paper:
            return lightgbm.Dataset(inputs, truth, reference=training)
        if training is None:
            citywide = lessons.columns.is_citywide
            jitter = inputs[:, citywide].std(axis=0) * lessons.scarcity
            inputs[:, citywide] += jitter * random.standard_normal((len(rows), len(jitter)), np.float32)
        weights = np.exp(base)  # weights that rose with the truth would pull noisy cells upwards
        return lightgbm.Dataset(inputs, truth - base, weight=weights / weights.mean(), reference=training)

    def _addition(self, table: Table, grid: tuple[int, int]) -> Floats:
        addition, seen = np.zeros_like(table.base), np.isfinite(table.base)
        if seen.any():
            addition[seen] = self._booster.predict(table.inputs[seen])
        return addition

    def _opened(self, part: Part) -> Part:
        return replace(part, booster=self._booster)

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / _FILE).write_text(self._booster.model_to_string(), encoding="utf-8")

    def load(self, folder: Path) -> None:
        super().load(folder)
        self._booster = lightgbm.Booster(model_str=(folder / _FILE).read_text(encoding="utf-8"))
