"""Scores that accumulate: add them up over hours, models or processes, and read them at the end."""

import math
from dataclasses import dataclass

import numpy as np

from nowcast.arrays import Floats
from nowcast.errors import NowcastError


@dataclass(frozen=True)
class Scores:
    """Sums over the observed cells. Where nothing was observed, every score is None."""

    count: int = 0
    error: float = 0.0
    absolute_error: float = 0.0
    squared_error: float = 0.0
    truth: float = 0.0
    squared_truth: float = 0.0
    error_times_truth: float = 0.0
    with_interval: int = 0
    covered: int = 0

    @classmethod
    def of(
        cls, truth: Floats, value: Floats, lower: Floats | None = None, upper: Floats | None = None
    ) -> "Scores":
        seen = np.isfinite(truth)
        observed = truth[seen].astype(np.float64)
        error = value[seen] - observed
        if not np.isfinite(error).all():
            raise NowcastError("A forecast is not a number where there is an observation; retrain the model.")
        inside = np.zeros(0)
        if lower is not None and upper is not None:
            # A forecast of nothing for an empty cell is always covered, and would flatter the rest.
            inside = ((lower <= truth) & (truth <= upper))[seen & ((truth != 0) | (value != 0))]
        return cls(
            count=len(error),
            error=float(error.sum()),
            absolute_error=float(abs(error).sum()),
            squared_error=float((error**2).sum()),
            truth=float(observed.sum()),
            squared_truth=float((observed**2).sum()),
            error_times_truth=float((error * observed).sum()),
            with_interval=len(inside),
            covered=int(inside.sum()),
        )

    def __add__(self, other: "Scores") -> "Scores":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Scores(*(mine + theirs for mine, theirs in pairs))

    @property
    def mae(self) -> float | None:
        return self.absolute_error / self.count if self.count else None

    @property
    def rmse(self) -> float | None:
        return math.sqrt(self.squared_error / self.count) if self.count else None

    @property
    def bias(self) -> float | None:
        return self.error / self.count if self.count else None

    @property
    def coverage(self) -> float | None:
        return self.covered / self.with_interval if self.with_interval else None

    @property
    def r2(self) -> float | None:
        """None too where the observations do not vary."""
        return 1 - self.squared_error / self._variation if self._variation else None

    @property
    def pearson(self) -> float | None:
        if not self._variation:
            return None
        shared = self.error_times_truth - self.error * self.truth / self.count
        of_forecast = self._variation + 2 * shared + self.squared_error - self.error**2 / self.count
        if of_forecast <= 1e-12 * self.squared_truth:
            return None
        return (self._variation + shared) / math.sqrt(self._variation * of_forecast)

    @property
    def _variation(self) -> float:
        """The observations' sum of squares around their mean; 0 where that is only rounding."""
        variation = self.squared_truth - self.truth**2 / max(self.count, 1)
        return variation if variation > 1e-12 * self.squared_truth else 0.0
