from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from nowcast.demo import live
from nowcast.demo.live import LiveCity
from nowcast.demo.simulation import write_simulated_city
from tests.support.cities import MONDAY


class Clock:
    now = MONDAY * 3600.0

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def city(monkeypatch):
    for name, hours in {"HISTORY_HOURS": 4, "FAST_HOURS": 10, "CALM_HOURS": 2}.items():
        monkeypatch.setattr(live, name, hours)
    return write_simulated_city(Path("city.toml"), 12, 16, 20, districts=True)


def test_the_clock_runs_fast_until_it_meets_the_wall_clock(city):
    clock = Clock()
    slots = islice(LiveCity(city, clock).slots(3, clock.sleep), 39)
    stamps, sent = np.array([(records["time"].max() / 1000, clock.now) for records, _ in slots]).T
    assert stamps[0] == (MONDAY - 10) * 3600
    assert set(np.diff(stamps)) == {1200}
    assert (stamps <= sent).all()
    assert set(np.diff(sent[:30])) == {1}
    assert (stamps[-8:] == sent[-8:]).all()


def test_one_district_falls_and_a_restart_changes_nothing(city):
    clock = Clock()
    first = LiveCity(city, clock)
    clock.sleep(86400)
    again = LiveCity(city, clock)
    assert (again.next_hour, again.shift_hour) == (first.next_hour, first.shift_hour)
    hours = [records["value"].to_numpy() for records, _ in islice(again.slots(3, clock.sleep), 0, 9, 3)]
    district = again.shifted.ravel() < 0.71
    assert 0 < district.mean() < 0.25
    ratios = [
        values[district].sum() / again.simulation.expected(hour, 10).ravel()[district].sum()
        for hour, values in enumerate(hours, again.next_hour)
    ]
    assert ratios == pytest.approx([1, 1, 0.7], abs=0.05)
