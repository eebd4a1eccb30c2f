"""From the store to a model's input."""

import numpy as np

from nowcast.city.calendar import Calendar
from nowcast.errors import NowcastError
from nowcast.frames.derive import Frames
from nowcast.models.history import History


def load_history(frames: Frames, hours: range) -> History:
    city = frames.city
    values = np.full((len(hours), *city.grid.shape), np.nan, np.float32)
    early_slots = 60 // city.signalling.slot_minutes - 1
    slots = np.full((len(hours), early_slots, *city.grid.shape), np.nan, np.float32)
    for index, frame in enumerate(frames.span(hours)):
        if frame.minutes == 60:
            values[index], slots[index] = frame.values, frame.slots[:-1]
    weather = frames.store.weather.observed(hours)
    calendar = Calendar(city.timezone, city.country)
    return History(hours.start, values, weather, calendar, slots if early_slots else None)


def stored_hours(frames: Frames) -> range:
    hours = frames.store.counts.closed_hours()
    if not hours:
        raise NowcastError(f"The store of {frames.city.name} has no frames; run `nowcast ingest FILE` first.")
    return hours
