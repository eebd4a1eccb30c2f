"""From the store to a model's input."""

import numpy as np

from nowcast.arrays import Mask
from nowcast.context.layer_store import read_layers
from nowcast.errors import NowcastError
from nowcast.frames.derive import Frames
from nowcast.models.history import History
from nowcast.models.protocol import MAX_HORIZON
from nowcast.records.events import KnownPeriods, read_periods


def load_history(
    frames: Frames, hours: range, periods: KnownPeriods | None = None, slot_hours: int | None = None
) -> History:
    """The calendar's bad periods are missing in it. Slots are kept for the last `slot_hours`, or for all."""
    city = frames.city
    periods = periods or read_periods(city)
    bad = periods.bad(hours)
    early_slots = 60 // city.signalling.slot_minutes - 1
    with_slots = hours[-slot_hours:] if slot_hours else hours
    values = np.full((len(hours), *city.grid.shape), np.nan, np.float32)
    slots = np.full((len(with_slots), early_slots, *city.grid.shape), np.nan, np.float32)
    for frame in frames.span(hours):
        if frame.minutes == 60:
            grids = np.where(bad[frame.hour], np.nan, frame.slots) if frame.hour in bad else frame.slots
            values[frame.hour - hours.start] = grids[-1]
            if frame.hour in with_slots:
                slots[frame.hour - with_slots.start] = grids[:-1]
    return History(
        hours.start,
        values,
        frames.store.weather.observed(hours),
        frames.calendar,
        slots if early_slots else None,
        layers=read_layers(frames.store, city.grid),
        events=periods.events(range(hours.start, hours.stop + MAX_HORIZON)),
    )


def hidden_cells(frames: Frames, hours: range) -> Mask:
    """(hours, rows, cols). A history cannot tell: where sites share a cell, a hidden one may look full."""
    return np.array([frame.hidden for frame in frames.span(hours)])


def stored_hours(frames: Frames) -> range:
    hours = frames.store.counts.closed_hours()
    if not hours:
        raise NowcastError(f"The store of {frames.city.name} has no frames; run `nowcast ingest FILE` first.")
    return hours
