"""Robust linear fits of logarithms, which weigh errors as they would be in the original unit."""

import numpy as np

from nowcast.arrays import Floats

_MAX_ROWS = 100_000
_ROUNDS = 5


def importance(forecast: Floats, truth: Floats) -> Floats:
    """Between the original unit's weights, which leave a few busy cells to decide all, and equal ones."""
    return np.asarray(np.exp(0.45 * forecast + 0.1 * truth))


def shrinkage(inputs: Floats, error: Floats, weights: Floats) -> tuple[float, Floats]:
    """The typical error, and a ridge per input that is halfway to ignoring that input's scale."""
    typical = max(float(np.average(abs(error), weights=weights)), 1e-4)
    return typical, typical * np.sqrt(np.average(inputs**2, axis=0, weights=weights) + 1e-6)


def fit_slopes(inputs: Floats, base: Floats, truth: Floats, prior: Floats, ridge: Floats | float) -> Floats:
    """Least absolute error of `base + inputs @ slopes`, by reweighted least squares, shrunk to `prior`."""
    rows = np.random.default_rng(0).permutation(len(truth))[:_MAX_ROWS]
    inputs, truth = inputs[rows].astype(float), truth[rows]
    start = base[rows] + inputs @ prior
    target, size = truth - start, importance(start, truth)
    typical, penalty = shrinkage(inputs, target, size)
    change = np.zeros(len(prior))
    for _ in range(_ROUNDS):
        weights = size / np.maximum(abs(target - inputs @ change), 0.3 * typical)
        weighted = inputs.T * (weights / weights.sum())
        change = np.linalg.solve(weighted @ inputs + np.diag(ridge * penalty), weighted @ target)
    return np.asarray(prior + change, np.float32)
