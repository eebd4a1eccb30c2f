"""Scores that accumulate: add them up over hours, models or processes, and read them at the end."""

import math
from dataclasses import astuple, dataclass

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
    with_interval: int = 0
    covered: int = 0

    @classmethod
    def of(
        cls, truth: Floats, value: Floats, lower: Floats | None = None, upper: Floats | None = None
    ) -> "Scores":
        seen = np.isfinite(truth)
        error = value[seen].astype(np.float64) - truth[seen]
        if not np.isfinite(error).all():
            raise NowcastError("A forecast is not a number where there is an observation; retrain the model.")
        inside = (
            np.zeros(0) if lower is None or upper is None else ((lower <= truth) & (truth <= upper))[seen]
        )
        return cls(
            count=len(error),
            error=float(error.sum()),
            absolute_error=float(abs(error).sum()),
            squared_error=float((error**2).sum()),
            truth=float(truth[seen].sum()),
            with_interval=len(inside),
            covered=int(inside.sum()),
        )

    def __add__(self, other: "Scores") -> "Scores":
        return Scores(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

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
