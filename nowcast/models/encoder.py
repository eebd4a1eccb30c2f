"""An encoder turns a history into a learner's inputs, and the learner's scores into the data's unit."""

from abc import ABC, abstractmethod

import numpy as np

from nowcast.arrays import Floats
from nowcast.models.history import History
from nowcast.models.lessons import Lessons, Table
from nowcast.models.settings import Settings


class Encoder(ABC):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.learnt: dict[str, Floats] = {}
        self.inputs: list[str] = []  # the names of those that it was fitted on, where there is a choice

    @abstractmethod
    def fit(self, history: History, split: int) -> Lessons:
        """Learn from the hours before `split`, and return the lessons of all hours."""

    def refit(self, lessons: Lessons, history: History) -> Lessons:
        """Learn from all of the lessons that `fit` returned, and return them brought up to date."""
        return lessons

    @abstractmethod
    def table(self, history: History) -> Table:
        """The inputs for the hour `history.end`."""

    @abstractmethod
    def link(self, score: Floats) -> Floats:
        """From scores to the data's unit."""

    def slopes(self) -> Floats:
        """The table's `base` is its first columns times these."""
        return np.zeros(0, np.float32)

    def coast(self, history: History, horizons: int) -> Floats | None:
        """Forecasts that need no learner, if the encoder can make them."""
        return None


def typical_value(values: Floats) -> float:
    """The mean of the cells where anything happens."""
    live = values[:, (values > 0).any(axis=0)]
    return float(np.nanmean(live)) if live.size else 1.0
