"""What every family of models provides. One that learns nothing needs only `predict`."""

from pathlib import Path

from nowcast.arrays import Floats
from nowcast.models.history import History
from nowcast.models.parts import Part
from nowcast.models.settings import Settings

MAX_HORIZON = 24


class Forecaster:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.is_warm_started = False

    def fit(self, history: History, validation_hours: int, previous: "Forecaster | None" = None) -> None:
        """Learn from `history`, starting from `previous` if that suits.

        The last `validation_hours` may only decide when to stop.
        """

    def refit(self, history: History) -> None:
        """After `fit` has been scored, learn from the validation hours too: they are the newest."""

    def predict(self, history: History, horizons: int) -> Floats:
        """(horizons, rows, cols), from the hour `history.end` on. NaN only where a cell was not seen."""
        raise NotImplementedError

    def sample(self, history: History, draws: int) -> Floats | None:
        """(draws, cells): joint samples of the next hour, from a family that can generate them."""
        return None

    def parts(self, history: History) -> list[Part]:
        """The next hour's forecast as functions of named inputs, where it is one."""
        return []

    def save(self, folder: Path) -> None:
        """Write what was learnt as safetensors, text or JSON."""

    def load(self, folder: Path) -> None:
        """Read what `save` wrote."""
