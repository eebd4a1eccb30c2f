"""What every family of models provides."""

from pathlib import Path
from typing import Protocol

from nowcast.arrays import Floats
from nowcast.models.history import History

MAX_HORIZON = 24


class Forecaster(Protocol):
    def fit(self, history: History, validation_hours: int) -> None:
        """Learn from `history`. Its last `validation_hours` may only decide when to stop."""

    def refit(self, history: History) -> None:
        """After `fit` has been scored, learn from the validation hours too: they are the newest."""

    def predict(self, history: History, horizons: int) -> Floats:
        """(horizons, rows, cols), from the hour `history.end` on. NaN only where a cell was never seen."""

    def save(self, folder: Path) -> None:
        """Write what was learnt as safetensors, text or JSON."""

    def load(self, folder: Path) -> None:
        """Read what `save` wrote."""
