"""Predicting the type of a building that has none, and scoring that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import geopandas
import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GroupKFold, ParameterGrid, train_test_split

from nowcast.arrays import Floats, Ints
from nowcast.context.classes import UNKNOWN

MIN_TYPED = 20
BLOCK_M = 500
_FOLDS = 3
_MAX_PER_CLASS = 5_000
_SETTINGS = {
    "objective": "multiclass",
    "num_iterations": 150,
    "learning_rate": 0.1,
    "num_leaves": 15,
    "feature_fraction": 0.4,
    "min_data_in_leaf": 10,
    "lambda_l2": 1,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
# A rare class may have all its examples on one estate. So sizeable untyped buildings are examples too,
# presumed to serve the use of their land.
_PRESUMED = {
    "industrial": "industrial",
    "farmyard": "agricultural",
    "retail": "commercial",
    "commercial": "commercial",
    "education": "public",
    "health": "public",
    "civic": "public",
}
_SIZEABLE_M2 = 100
_PRESUMED_WEIGHT = 0.5  # of all of a class's presumed examples, against all its mapped ones
_SEARCH = {"num_leaves": [7, 15, 50], "max_depth": [5, 40], "learning_rate": [0.05, 0.1]}


def can_learn(buildings: geopandas.GeoDataFrame) -> bool:
    typed = buildings["kind"][buildings["kind"] != UNKNOWN]
    return bool(len(typed) >= MIN_TYPED and typed.nunique() > 1)


def fill_types(
    buildings: geopandas.GeoDataFrame, features: pd.DataFrame, grid_search: bool = False
) -> geopandas.GeoDataFrame:
    """`kind` for every building, whether it was `predicted`, and if so with what `probability`."""
    unknown = (buildings["kind"] == UNKNOWN).to_numpy()
    filled = buildings.assign(predicted=unknown, probability=np.nan)
    if unknown.any():
        learner = _Learner.of(buildings, features)
        chances = learner.predict(features[unknown].to_numpy(), grid_search)
        filled.loc[unknown, "kind"] = learner.names[np.argmax(chances, axis=1)]
        filled.loc[unknown, "probability"] = np.max(chances, axis=1).round(4)
    return filled


def score_types(
    buildings: geopandas.GeoDataFrame, features: pd.DataFrame, grid_search: bool = False
) -> dict[str, Any]:
    """Scores on mapped types that were held out. `blocks` is None if they lie in under three squares."""
    learner = _Learner.of(buildings, features)
    labels = learner.mapped.labels
    random_split = train_test_split(np.arange(len(labels)), test_size=0.3, random_state=0)
    folds = learner.folds()
    return {
        "majority_share": float(np.bincount(labels).max() / len(labels)),
        "random": learner.score([random_split], grid_search),
        "blocks": learner.score(folds, grid_search) if folds else None,
    }


@dataclass(frozen=True)
class _Examples:
    features: Floats
    labels: Ints

    def weighted(self, class_weights: Floats) -> tuple[Floats, Ints, Floats]:
        """A sample of each class, which shares out that class's weight."""
        counts = np.bincount(self.labels)[self.labels]
        kept = np.random.default_rng(0).random(len(counts)) * counts < _MAX_PER_CLASS
        weights = class_weights[self.labels] / counts.clip(max=_MAX_PER_CLASS)
        return self.features[kept], self.labels[kept], weights[kept]


@dataclass(frozen=True)
class _Learner:
    names: np.ndarray
    mapped: _Examples
    squares: Ints  # of the mapped examples
    presumed: _Examples

    @classmethod
    def of(cls, buildings: geopandas.GeoDataFrame, features: pd.DataFrame) -> "_Learner":
        known = (buildings["kind"] != UNKNOWN).to_numpy()
        names, labels = np.unique(buildings["kind"][known].to_numpy(), return_inverse=True)
        corners = buildings[known].centroid.get_coordinates() // BLOCK_M
        guess = np.full(len(features), -1)
        for use, name in _PRESUMED.items():
            if name in names and f"landuse_{use}" in features:
                guess[features[f"landuse_{use}"] < 0] = np.searchsorted(names, name)
        presumed = ~known & (guess >= 0) & (buildings.area > _SIZEABLE_M2).to_numpy()
        return cls(
            names,
            _Examples(features[known].to_numpy(), labels),
            corners.groupby(["x", "y"]).ngroup().to_numpy(),
            _Examples(features[presumed].to_numpy(), guess[presumed]),
        )

    def knowing(self, rows: Ints) -> "_Learner":
        mapped = _Examples(self.mapped.features[rows], self.mapped.labels[rows])
        return replace(self, mapped=mapped, squares=self.squares[rows])

    def folds(self) -> list[tuple[Ints, Ints]]:
        if len(np.unique(self.squares)) < _FOLDS:
            return []
        return list(GroupKFold(_FOLDS).split(self.squares, groups=self.squares))

    def predict(
        self, features: Floats, grid_search: bool, settings: Mapping[str, float] | None = None
    ) -> Floats:
        """Learn, then give the chance of each class for each row."""
        if grid_search and (folds := self.folds()):
            settings = max(
                ParameterGrid(_SEARCH), key=lambda tried: self.score(folds, False, tried)["macro_f1"]
            )
        # A class weighs as the square root of its size, so that rare ones count without taking over.
        mapped = np.bincount(self.mapped.labels, minlength=len(self.names))
        presumed = np.bincount(self.presumed.labels, minlength=len(self.names))
        share = np.minimum(_PRESUMED_WEIGHT, presumed / mapped.clip(min=1))
        samples = self.mapped.weighted(np.sqrt(mapped)), self.presumed.weighted(np.sqrt(mapped) * share)
        inputs, labels, weights = map(np.concatenate, zip(*samples, strict=True))
        data = lightgbm.Dataset(inputs, labels, weight=weights / weights.mean())
        trees = lightgbm.train({**_SETTINGS, **(settings or {}), "num_class": len(self.names)}, data)
        return np.asarray(trees.predict(features))

    def score(
        self, splits: list[tuple[Ints, Ints]], grid_search: bool, settings: Mapping[str, float] | None = None
    ) -> dict[str, Any]:
        """Pooled over the test parts of the splits."""
        truth = np.concatenate([self.mapped.labels[test] for _, test in splits])
        chances = [
            self.knowing(train).predict(self.mapped.features[test], grid_search, settings)
            for train, test in splits
        ]
        guess, present = np.concatenate(chances).argmax(axis=1), np.unique(truth)
        f1 = f1_score(truth, guess, labels=present, average=None)
        return {
            "accuracy": float(accuracy_score(truth, guess)),
            "weighted_f1": float(np.average(f1, weights=np.bincount(truth)[present])),
            "macro_f1": float(f1.mean()),
            "f1": dict(zip(self.names[present], f1.tolist(), strict=True)),
        }
