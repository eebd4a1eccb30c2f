"""SHAP values of a model's parts, in the data's unit."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nowcast.arrays import Floats
from nowcast.models.parts import Part

BASE = ("", "base")
_LEARNT_VECTOR = re.compile(r"^(place|surroundings)_\d+$")  # its single numbers mean nothing


class Attributor:
    """Shares out what separates a forecast from that of the background, which is typical cells and hours."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = [_PartAttributor(part) for part in parts]

    def attribute(self, inputs: Sequence[Floats], draws: int) -> pd.DataFrame:
        """From each part's rows to one row for each forecast, which adds up to it.

        Its columns are `BASE` and each (category, input).
        """
        shares = [part.attribute(rows, draws) for part, rows in zip(self._parts, inputs, strict=True)]
        return pd.concat(shares, axis=1).T.groupby(level=[0, 1]).sum().T


class _PartAttributor:
    def __init__(self, part: Part) -> None:
        import shap

        self._part, self._mean = part, part.background.mean(axis=0, dtype=float)
        self._trees = self._gradients = None
        if part.booster is not None:
            self._trees = shap.TreeExplainer(part.booster)
        if part.network is not None:
            import torch

            self._network = _as_module(part.network)
            inputs = torch.tensor(part.background, dtype=torch.float32)
            self._gradients = shap.GradientExplainer(self._network, inputs, batch_size=1024)
            self._network_mean = float(self._network(inputs).detach().mean())

    def attribute(self, inputs: Floats, draws: int) -> pd.DataFrame:
        part = self._part
        values = (inputs - self._mean) * part.slopes
        if self._trees:
            values += self._trees.shap_values(inputs)
        if self._gradients:
            values += self._expected_gradients(self._gradients, inputs, draws)
        # Scores add up and forecasts, as their exponential, do not: each input gets its share of the change.
        score, change = part.score(inputs).astype(float), values.sum(axis=1)
        forecast, base = part.link(score), part.link(score - change)
        values *= np.divide(forecast - base, change, out=np.zeros_like(change), where=change != 0)[:, None]
        names = [_LEARNT_VECTOR.sub(r"\1", name) for name in part.names]
        columns = pd.MultiIndex.from_tuples([BASE, *zip(part.categories, names, strict=True)])
        return part.weight * pd.DataFrame(np.column_stack([base, values]), columns=columns)

    def _expected_gradients(self, explainer: Any, inputs: Floats, draws: int) -> Floats:
        import torch

        tensor = torch.tensor(inputs, dtype=torch.float32)
        values = explainer.shap_values(tensor, nsamples=draws, rseed=0)[..., 0]
        # Sampling leaves a remainder. It goes to the inputs by size, so that an unused one still gets none.
        remainder = self._network(tensor).detach().numpy()[:, 0] - self._network_mean - values.sum(axis=1)
        sizes = abs(values)
        return np.asarray(values + remainder[:, None] * sizes / sizes.sum(axis=1, keepdims=True).clip(1e-30))


def _as_module(network: Any) -> Any:
    """shap wants a module with a column of outputs."""
    import torch

    class Column(torch.nn.Module):
        def forward(self, inputs: torch.Tensor) -> Any:
            return network(inputs)[:, None]

    return Column()
