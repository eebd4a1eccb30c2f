"""A forecast laid open as a function of named inputs, for attribution."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nowcast.arrays import Floats

if TYPE_CHECKING:
    from lightgbm import Booster
    from torch import Tensor

# The CA+LSTM paper's categories of input.
NEIGHBOURS, HISTORY, WEATHER, TIME = "neighbours", "history", "weather", "current time"
LAYER_CATEGORIES = {"building": "buildings", "landuse": "land use", "poi": "land use", "road": "roads"}


@dataclass(frozen=True)
class Part:
    """One model's share of a forecast, which is the sum of `weight * forecast(inputs)` over its parts."""

    names: list[str]
    categories: list[str]
    inputs: Floats  # (cells, names)
    background: Floats  # (rows, names): a sample of the cells and hours that it was trained on
    slopes: Floats  # (names,)
    link: Callable[[Floats], Floats]  # from a score to the data's unit
    weight: float = 1.0
    network: "Callable[[Tensor], Tensor] | None" = None
    booster: "Booster | None" = None

    def score(self, inputs: Floats) -> Floats:
        score = inputs @ self.slopes
        if self.booster is not None:
            score = score + self.booster.predict(inputs)
        if self.network is not None:
            import torch

            score = score + self.network(torch.as_tensor(inputs, dtype=torch.float32)).detach().numpy()
        return np.asarray(score)

    def forecast(self, inputs: Floats) -> Floats:
        return self.link(self.score(inputs))
