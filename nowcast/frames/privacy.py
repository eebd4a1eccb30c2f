"""The one privacy gate. Everything public is computed from what it returns, and from no other count."""

from dataclasses import dataclass

import numpy as np

from nowcast.arrays import Floats


@dataclass(frozen=True)
class Gated:
    """Both are (slots, sites), with NaN where a count is missing."""

    values: Floats  # hidden counts replaced by their share of the pool
    shown: Floats  # hidden counts replaced by zero


def gate(counts: Floats, threshold: float) -> Gated:
    """In each slot, the sites under the threshold share a coarse version of their total evenly."""
    hidden = counts < threshold
    if not hidden.any():
        return Gated(counts, counts)
    members = hidden.sum(axis=-1, keepdims=True)
    pool = np.where(hidden, counts, 0).sum(axis=-1, keepdims=True)
    # A nearly full pool would show that every member is nearly full. With the cap, any one may be empty.
    pool = np.minimum(pool, (members - 1) * (threshold - 1))
    # An exact pool would give a count away whenever a site joins or leaves it, between slots or revisions.
    steps = pool // threshold
    share = np.where(steps > 0, (steps + 0.5) * threshold / members.clip(min=1), 0)
    return Gated(np.where(hidden, share, counts), np.where(hidden, 0, counts))


def gate_averages(totals: Floats, rows: Floats, threshold: float) -> Gated:
    """The average so far, from each slot's own total and number of rows.

    Slots are gated before they are averaged: two running averages would give away the slot between them.
    """
    slots = gate(totals / np.where(rows > 0, rows, np.nan), threshold)
    rows_so_far = rows.cumsum(axis=0)
    rows_so_far = np.where(rows_so_far > 0, rows_so_far, np.nan)
    values, shown = (np.nancumsum(each * rows, axis=0) / rows_so_far for each in (slots.values, slots.shown))
    return Gated(values, shown)
