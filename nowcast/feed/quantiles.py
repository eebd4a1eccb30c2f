"""Quantiles over a few days, for many places at once."""

import numpy as np

from nowcast.arrays import Floats


def quantile(values: Floats, share: float, fewest: int = 1) -> Floats:
    """Along the first axis, of what is not missing; NaN where fewer than `fewest` are not."""
    if not len(values):
        return np.full(values.shape[1:], np.nan)
    ordered = np.sort(values, axis=0)  # NaN sorts last. This is many times faster than nanquantile.
    seen = np.isfinite(ordered).sum(axis=0, keepdims=True)
    place = (seen - 1).clip(min=0) * share
    below, above = (np.take_along_axis(ordered, at(place).astype(int), axis=0) for at in (np.floor, np.ceil))
    part = place - np.floor(place)
    return np.asarray(np.where(seen >= fewest, below + (above - below) * part, np.nan)[0])


def median(values: Floats, fewest: int = 1) -> Floats:
    return quantile(values, 0.5, fewest)
