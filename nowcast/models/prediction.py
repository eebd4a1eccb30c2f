"""A forecast with its 80% interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nowcast.arrays import Floats
from nowcast.models.profile import filled
from nowcast.models.scores import Scores

QUANTILES = (0.1, 0.9)
_FEWEST_DRAWS = 9


@dataclass(frozen=True)
class Prediction:
    """Arrays are (horizons, rows, cols). `lower` to `upper` is the 80% interval."""

    value: Floats
    lower: Floats
    upper: Floats
    # For each horizon, (draws, cells): errors that the whole grid may make at once, in half widths.
    draws: Sequence[Floats] = ()

    def scores(self, truth: Floats, horizon: int = 1) -> Scores:
        """Cells that had never been seen have no forecast, and are not scored."""
        value, lower, upper = (grids[horizon - 1] for grids in (self.value, self.lower, self.upper))
        return Scores.of(np.where(np.isnan(value), np.nan, truth), value, lower, upper)

    def total(self, zones: Any) -> "Prediction":
        """Arrays of (horizons, zones), for a dense or sparse (zones, cells) matrix of shares.

        Errors partly cancel in a total. Without draws to say how far, the bounds add up, which is too wide.
        """
        cells = [filled(grids).reshape(len(grids), -1) for grids in (self.value, self.lower, self.upper)]
        value, lower, upper = (np.asarray(zones @ one.T).T for one in cells)
        for horizon, draws in enumerate(self.draws):
            if len(draws) >= _FEWEST_DRAWS:
                errors = zones @ (draws * (cells[2][horizon] - cells[1][horizon]) / 2).T
                below, above = np.quantile(errors, QUANTILES, axis=1, method="weibull")
                lower[horizon] = (value[horizon] + below.clip(max=0)).clip(min=0)
                upper[horizon] = value[horizon] + above.clip(min=0)
        return Prediction(value, lower, upper)
