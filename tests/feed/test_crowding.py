import numpy as np
import orjson
import pytest

from nowcast.city.calendar import Calendar
from nowcast.city.zones import load_zones
from nowcast.feed.crowding import CrowdWatcher, stored_alerts
from nowcast.feed.messages import encode_alert
from nowcast.frames.derive import Frames
from nowcast.frames.grids import Forecast
from nowcast.models.history import History
from tests.support.cities import MONDAY, write_city
from tests.support.zones import write_zones

NOW = MONDAY + 14 * 24 + 12


@pytest.fixture
def frames():
    """Two zones of 4 x 3 cells. Each cell usually holds 100."""
    write_zones({"West": (0, 0, 3, 4), "East": (3, 0, 6, 4)})
    zones = '[zones]\nfile = "zones.geojson"\ncapacity = { West = 1300 }'
    return Frames(write_city('kind = "presence"', rows=4, cols=6, more=zones))


def check(frames, hour, extra=(), save=True, usual=100.0):
    """One forecast, seen by a watcher that has just started."""
    value = np.full((2, 4, 6), usual)
    for place, people in extra:
        value[1][place] += people
    hidden = frames.hides(value, hour)
    forecast = Forecast(hour, 0, value, value * 0.9, value * 1.1, hidden, "people", "seasonal", "baseline")
    past = np.full((hour - MONDAY, 4, 6), usual)
    watcher = CrowdWatcher(frames, load_zones(frames.city))
    alerts = watcher.check(forecast, History(MONDAY, past, np.zeros((len(past), 8)), Calendar("Europe/Rome")))
    if save:
        watcher.save()
    return alerts


BUSY_WEST = [(np.s_[:, :3], 20)]


def test_a_zone_over_its_capacity_raises_one_alert_per_episode_across_restarts(frames):
    hours = [[], BUSY_WEST, BUSY_WEST, [], BUSY_WEST, [], [], [], BUSY_WEST]
    raised = [check(frames, NOW + step, extra) for step, extra in enumerate(hours)]
    assert [len(alerts) for alerts in raised] == [0, 1, 0, 0, 0, 0, 0, 0, 1]
    message = orjson.loads(encode_alert(frames.city, raised[1][0]))
    assert (message["kind"], message["zone"], message["limit"]) == ("capacity", "West", 1300)
    assert (message["value"], message["usual"]) == pytest.approx((1440, 1200), rel=1e-4)
    assert message["time"] == "2024-02-19T14:00:00+00:00"
    assert [alert.ended is None for alert in stored_alerts(frames.store.files)] == [True, False]


def test_an_alert_that_was_not_saved_comes_again_under_the_same_id(frames):
    assert check(frames, NOW, BUSY_WEST, save=False) == check(frames, NOW, BUSY_WEST) != []
    assert check(frames, NOW, BUSY_WEST) == []


def test_a_crowd_over_several_cells_is_one_episode_even_as_it_moves(frames):
    (alert,) = check(frames, NOW, [((1, 4), 150), ((2, 5), 130)])
    assert (alert.kind, alert.near, alert.cell, alert.cells) == ("unusual", "East", (1, 4), [10, 17])
    assert check(frames, NOW + 1, [((0, 3), 150)]) == []


def test_a_whole_zone_far_above_its_usual_is_reported(frames):
    alerts = check(frames, NOW, [(np.s_[:, 3:], 80)])
    assert [(alert.kind, alert.zone) for alert in alerts] == [("unusual", "East")]


def test_a_rise_that_the_interval_leaves_in_doubt_raises_nothing(frames):
    assert check(frames, NOW, [(np.s_[:, 3:], 60)]) == []


def test_persistence_is_judged_against_the_hour_that_it_repeats(frames):
    past = np.full((NOW - MONDAY, 4, 6), 20.0)
    past[(NOW - 1 - MONDAY) % 24 :: 24] = 100  # the last hour is busy every day
    history = History(MONDAY, past, np.zeros((len(past), 8)), Calendar("Europe/Rome"))
    value = past[[-1, -1]]
    forecast = Forecast(NOW, 0, value, value, value, value < 0, "people", "persistence", "baseline")
    assert CrowdWatcher(frames, load_zones(frames.city)).check(forecast, history) == []


def test_hidden_cells_raise_nothing(frames):
    city = frames.city.model_copy(update={"zones": frames.city.zones.model_copy(update={"cell_capacity": 5})})
    assert check(Frames(city), NOW, [((1, 4), 12)], usual=1.0) == []
