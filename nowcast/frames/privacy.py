"""The one privacy gate. Everything public comes after it."""

import numpy as np

from nowcast.arrays import Floats, Mask


def pool_small_counts(counts: Floats, threshold: float) -> tuple[Floats, Mask]:
    """Sites under the threshold share their total evenly; a pool that is itself under it is dropped.

    `counts` is (slots, sites). Returns the gated counts and which of them are hidden.
    """
    hidden = counts < threshold
    pool = np.where(hidden, counts, 0).sum(axis=-1, keepdims=True)
    share = np.where(pool < threshold, 0, pool / hidden.sum(axis=-1, keepdims=True).clip(min=1))
    return np.where(hidden, share, counts), hidden
