"""Simulated histories for the models, made without a store."""

import numpy as np

from nowcast.city.calendar import Calendar
from nowcast.city.weather import QUANTITIES
from nowcast.models.history import History
from tests.support.cities import MONDAY


def simulated_history(hours=120, shape=(4, 5), slots=1, start=MONDAY, seed=0):
    """A daily rhythm per cell, quieter on days off, times lasting shocks that the city partly shares."""
    random, calendar = np.random.default_rng(seed), Calendar("Europe/Rome", "IT")
    times = np.arange(start, start + hours)
    angle = calendar.hour_of_day(times)[:, None, None] * np.pi / 12 + random.uniform(0, 1.5, shape)
    level = np.log(random.uniform(100, 1000, shape)) - 0.3 * calendar.is_day_off(times)[:, None, None]
    shocks = random.normal(0, 0.04, (hours, *shape)) + random.normal(0, 0.03, (hours, 1, 1))
    for hour in range(1, hours):
        shocks[hour] += 0.8 * shocks[hour - 1]
    rates = np.exp(level - 0.7 * np.cos(angle) + shocks).astype(np.float32)
    weather = random.uniform(0, 20, (hours, len(QUANTITIES))).astype(np.float32)
    if slots == 1:
        return History(start, rates, weather, calendar)
    noise = np.exp(random.normal(0, 0.05, (hours, slots, *shape)))
    so_far = np.cumsum(rates[:, None] * noise / slots, axis=1, dtype=np.float32)
    return History(start, so_far[:, -1].copy(), weather, calendar, so_far[:, :-1])


def with_values(history, index, value):
    values = history.values.copy()
    values[index] = value
    return History(**vars(history) | {"values": values})
