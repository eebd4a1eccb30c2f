"""Inside the hour. A slot holds the hour so far: a sum, a mean or a snapshot, by the kind of feed."""

import numpy as np

from nowcast.arrays import Floats
from nowcast.models.history import History

USUAL_SLOT_DAYS = np.arange(1, 8)


def slot_shares(history: History) -> Floats:
    """The share of its final value that an hour has reached at each early slot. Empty without slots."""
    if history.slots is None:
        return np.zeros(0, np.float32)
    recent = history.recent()
    assert recent.slots is not None
    hours = np.arange(recent.end - len(recent.slots), recent.end)
    slots, final = recent.slots_at(hours), recent.at(hours)[:, None]
    seen = np.isfinite(slots + final)
    reached, whole = (np.where(seen, one, 0).sum(axis=(0, 2), dtype=float) for one in (slots, final))
    return np.asarray((reached + 1e-9) / (whole + 1e-9), np.float32).clip(min=1e-3)


def has_slots(history: History, shares: Floats) -> bool:
    """Whether its slots are those that `shares` describes."""
    return history.slots is not None and history.slots.shape[1] == len(shares)


def progress(slots: Floats, shares: Floats) -> Floats:
    """(..., slots, cells) as running totals in the hour's unit, whatever the kind of feed."""
    seen = slots.shape[-2]
    elapsed = np.arange(1, seen + 1, dtype=np.float32) / (len(shares) + 1)
    return np.asarray(slots * (elapsed / shares[:seen])[:, None])


def closing_rates(history: History, hours: np.ndarray, shares: Floats) -> Floats:
    """(hours, slots, cells): the hourly rate over what remained of each hour after each early slot."""
    remaining = np.arange(len(shares), 0, -1, dtype=np.float32) / (len(shares) + 1)
    rest = history.at(hours)[:, None] - progress(history.slots_at(hours), shares)
    return np.asarray(rest.clip(min=0) / remaining[:, None])


def slot_rates(history: History, hours: np.ndarray, shares: Floats) -> Floats:
    """(hours, slots + 1, cells): the hourly rate during each slot."""
    totals = np.concatenate([progress(history.slots_at(hours), shares), history.at(hours)[:, None]], axis=1)
    return rates_between(totals, totals.shape[1])


def rates_between(totals: Floats, slots_per_hour: int) -> Floats:
    """From (hours, slots, cells) running totals to the hourly rate during each slot."""
    return np.asarray(np.diff(totals, axis=1, prepend=np.float32(0)).clip(min=0) * slots_per_hour)
