"""Predicting the type of a building that has none, and scoring that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import geopandas
import lightgbm
import numpy as np
import pandas as pd
from scipy.special import softmax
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
# A rare class may have all its examples on one estate. So the trees start from a presumption, and correct it:
# that a sizeable building serves the use of its land.
_PRESUMED = {
    "industrial": "industrial",
    "farmyard": "agricultural",
    "retail": "commercial",
    "commercial": "commercial",
    "education": "public",
    "health": "public",
    "civic": "public",
}
_PRESUMED_LOG_ODDS, _SIZEABLE_M2 = 3, 100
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
        typed = _Typed.of(buildings, features)
        chances = typed.predict(features[unknown], grid_search)
        filled.loc[unknown, "kind"] = typed.names[np.argmax(chances, axis=1)]
        filled.loc[unknown, "probability"] = np.max(chances, axis=1).round(4)
    return filled


def score_types(
    buildings: geopandas.GeoDataFrame, features: pd.DataFrame, grid_search: bool = False
) -> dict[str, Any]:
    """Scores on mapped types that were held out. `blocks` is None if they lie in under three squares."""
    typed = _Typed.of(buildings, features)
    random_split = train_test_split(np.arange(len(typed.labels)), test_size=0.3, random_state=0)
    folds = typed.folds()
    return {
        "majority_share": float(np.bincount(typed.labels).max() / len(typed.labels)),
        "random": typed.score([random_split], grid_search),
        "blocks": typed.score(folds, grid_search) if folds else None,
    }


@dataclass(frozen=True)
class _Typed:
    """Buildings with a mapped type."""

    names: np.ndarray
    features: pd.DataFrame
    labels: Ints
    squares: Ints

    @classmethod
    def of(cls, buildings: geopandas.GeoDataFrame, features: pd.DataFrame) -> "_Typed":
        known = (buildings["kind"] != UNKNOWN).to_numpy()
        names, labels = np.unique(buildings["kind"][known].to_numpy(), return_inverse=True)
        corners = buildings[known].centroid.get_coordinates() // BLOCK_M
        return cls(names, features[known], labels, corners.groupby(["x", "y"]).ngroup().to_numpy())

    def subset(self, rows: Ints) -> "_Typed":
        return _Typed(self.names, self.features.iloc[rows], self.labels[rows], self.squares[rows])

    def folds(self) -> list[tuple[Ints, Ints]]:
        if len(np.unique(self.squares)) < _FOLDS:
            return []
        return list(GroupKFold(_FOLDS).split(self.labels, groups=self.squares))

    def predict(
        self, others: pd.DataFrame, grid_search: bool, settings: Mapping[str, float] | None = None
    ) -> Floats:
        """Learn from these buildings, and give the chance of each class for the others."""
        if grid_search and (folds := self.folds()):
            settings = max(
                ParameterGrid(_SEARCH), key=lambda tried: self.score(folds, False, tried)["macro_f1"]
            )
        counts = np.bincount(self.labels)[self.labels]
        kept = np.random.default_rng(0).random(len(counts)) * counts < _MAX_PER_CLASS
        # A class weighs as the square root of its size, so that rare ones count without taking over.
        weights = (np.sqrt(counts) / counts.clip(max=_MAX_PER_CLASS))[kept]
        data = lightgbm.Dataset(
            self.features[kept].to_numpy(),
            self.labels[kept],
            weight=weights / weights.mean(),
            init_score=self._presumption(self.features[kept]),
        )
        trees = lightgbm.train({**_SETTINGS, **(settings or {}), "num_class": len(self.names)}, data)
        log_odds = trees.predict(others.to_numpy(), raw_score=True) + self._presumption(others)
        seen = np.isin(np.arange(len(self.names)), self.labels)
        return np.asarray(softmax(np.where(seen, log_odds, -np.inf), axis=1))

    def _presumption(self, features: pd.DataFrame) -> Floats:
        presumed = np.full(len(features), UNKNOWN, object)
        for use, name in _PRESUMED.items():
            presumed[(features.get(f"landuse_{use}", 0) < 0) & (features["shape_area"] > _SIZEABLE_M2)] = name
        return np.where(presumed[:, None] == self.names, _PRESUMED_LOG_ODDS, 0.0)

    def score(
        self, splits: list[tuple[Ints, Ints]], grid_search: bool, settings: Mapping[str, float] | None = None
    ) -> dict[str, Any]:
        """Pooled over the test parts of the splits."""
        truth = np.concatenate([self.labels[test] for _, test in splits])
        chances = [
            self.subset(train).predict(self.features.iloc[test], grid_search, settings)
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
