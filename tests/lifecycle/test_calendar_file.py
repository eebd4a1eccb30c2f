from pathlib import Path

import numpy as np
import pytest

from nowcast.city.zones import load_zones
from nowcast.demo.simulation import write_simulated_city
from nowcast.errors import NowcastError
from nowcast.feed.status import read_status
from nowcast.inputs import load_history, stored_hours
from nowcast.records.events import read_periods
from tests.support.cities import MONDAY
from tests.support.lifecycle import Town


def with_calendar(*rows, header="time,zone,label,end"):
    Path("calendar.csv").write_text("\n".join([header, *rows]) + "\n")
    more = '[events]\nfile = "calendar.csv"\n'
    write_simulated_city(Path("city.toml").absolute(), 6, 8, districts=True, more=more)
    return Town()


def test_events_are_an_input_and_bad_periods_are_missing(town):
    town = with_calendar(
        "2024-02-06 19:30,Station,Badminton final,2024-02-06 21:15",
        "2024-02-07T10:00Z,,Bad: load test,",
        "2024-02-19 12:00,,Marathon,",
    )
    history = load_history(town.frames, stored_hours(town.frames))
    assert sorted(hour - MONDAY for hour in history.events) == [42, 43, 44, 14 * 24 + 11]
    zones = load_zones(town.city)
    station = zones.shapes[zones.index("Station")]
    shares = [station.intersection(box).area / box.area for box in town.city.grid.boxes()]
    np.testing.assert_allclose(history.events[MONDAY + 42].ravel(), shares, atol=1e-3)
    assert np.flatnonzero(np.isnan(history.values).any(axis=(1, 2))).tolist() == [58]


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("soon,,Fair,", "row 1 has time 'soon'"),
        (",,Fair,", "row 1 has no time"),
        ("2024-02-06 19:00,Atlantis,Fair,", "zone 'Atlantis'"),
        ("2024-02-06 19:00,,Fair,2024-02-06 18:00", "must end after"),
    ],
)
def test_a_mistake_is_named(row, complaint):
    with pytest.raises(NowcastError, match=complaint):
        read_periods(with_calendar(row).city)


def test_a_mistake_made_while_the_worker_runs_is_reported_and_stops_nothing(town):
    town = with_calendar("2024-02-19 02:00,,Marathon", header="time,zone,label")
    live = town.start()
    Path("calendar.csv").write_text("time,zone,label\nsoon,,Fair\n")
    live.look_around()
    live.beat()
    town.pass_hours(1, live=live)
    assert list(live.recent.history.events) == [MONDAY + 14 * 24 + 1]
    assert "'soon'" in read_status(town.city).problems[0].what
