import numpy as np
import polars as pl
import pytest

from nowcast.city.calendar import Calendar
from nowcast.city.weather import QUANTITIES
from nowcast.city.zones import load_zones
from nowcast.demo.simulation import write_simulated_city
from nowcast.feed.areas import drift_areas
from nowcast.feed.departures import quantile, signalling
from nowcast.feed.status import read_status
from nowcast.hours import time_of
from nowcast.models.baselines import Seasonal
from nowcast.models.history import History
from nowcast.models.issuer import Prediction
from tests.support.cities import MONDAY, write_city
from tests.support.lifecycle import Town, metric


@pytest.fixture
def zoned(town):
    write_simulated_city(town.path, 6, 8, districts=True)
    return Town()


def fall_in(town, zone):
    zones = load_zones(town.city)
    return 1 - 0.3 * (zones.matrix[[zones.index(zone)]].toarray().reshape(6, 8) > 0)


def signals(report):
    return {finding.signal for finding in report.findings}


def test_two_ordinary_weeks_raise_no_alarm_and_then_a_fall_in_one_district_does(zoned):
    zoned.train("ca-lightgbm")
    live = zoned.start()
    zoned.pass_hours(14 * 24, live=live)
    assert not zoned.topics["drift"]

    zoned.pass_hours(3, fall_in(zoned, "Old Town"), live)
    [message] = zoned.topics["drift"]
    assert message["state"] == "started"
    assert ("signalling", "Old Town") in {(one["signal"], one["area"]) for one in message["findings"]}
    assert metric(live, "drift_active", signal="signalling") == metric(live, "drift_episodes_total") == 1
    assert any(problem.what.startswith("Drift in") for problem in read_status(zoned.city).problems)

    zoned.pass_hours(13, live=zoned.start())
    assert [one["state"] for one in zoned.topics["drift"]] == ["started", "ended"]


def test_without_zones_blocks_of_cells_are_the_districts(town):
    factor = np.ones((6, 8))
    factor[2:4, 4:6] = 0.7
    findings = town.pass_hours(3, factor, town.start())[-1].findings
    assert [finding.area for finding in findings] == ["rows 2-3, columns 4-5"]


def test_a_handful_that_becomes_none_is_chance():
    city = write_city(rows=4, cols=4)
    values = np.full((15 * 24, 4, 4), 50, np.float32)
    values[:, :2, :2] = 0.5
    values[-1, :2] = 0
    history = History(MONDAY, values, np.zeros((len(values), len(QUANTITIES))), Calendar("UTC"))
    areas = drift_areas(city.grid, load_zones(city))
    scores, _ = signalling(history, areas, np.zeros((4, 4)), 0.18, history.end)
    assert (scores[1:] <= -1).tolist() == [False, True, False, False]


def test_a_rise_is_a_crowd_for_five_hours_and_drift_at_the_sixth(town):
    reports = town.pass_hours(6, 2.0, town.start())
    assert [bool(report.findings) for report in reports] == [False] * 5 + [True]


@pytest.mark.parametrize("label", ["Strike", "bad: test traffic"])
def test_what_the_calendar_names_is_not_drift(town, tmp_path, label):
    calendar = tmp_path / "calendar.csv"
    calendar.write_text("time,end,zone,label\n")
    town.configure('[events]\nfile = "calendar.csv"')
    live = town.start()
    with calendar.open("a") as file:
        file.write(f"{time_of(town.now).isoformat()},{time_of(town.now + 8).isoformat()},,{label}\n")
    live.look_around()
    assert not any(report.findings for report in town.pass_hours(8, 0.4, live))
    assert town.pass_hours(2, 0.4, live)[-1].findings


def test_a_thermometer_in_fahrenheit_is_weather_drift(town):
    live, hours = town.start(), range(town.now, town.now + 6)
    weather = town.simulation.weather(hours)
    town.frames.store.weather.write(weather.with_columns(pl.col("temperature_c") * 1.8 + 32))
    assert signals(town.pass_hours(6, live=live, weather=False)[-1]) == {"weather"}


def test_a_model_gone_wrong_in_an_unchanged_city_is_drift_in_error_and_skill(town, monkeypatch):
    town.train("seasonal")
    live, predict = town.start(), Seasonal.predict
    monkeypatch.setattr(Seasonal, "predict", lambda *args: predict(*args) * 1.5)
    assert {"error", "skill"} <= signals(town.pass_hours(20, live=live)[-1]) <= {"error", "skill", "coverage"}


def test_intervals_that_hold_nothing_are_drift_in_coverage(town, monkeypatch):
    town.train("seasonal")
    live = town.start()
    issue = live.models.champion.issuer.issue

    def overconfident(*args):
        value = issue(*args).value
        return Prediction(value, value, value)

    monkeypatch.setattr(live.models.champion.issuer, "issue", overconfident)
    assert "coverage" in signals(town.pass_hours(20, live=live)[-1])


def test_quantiles_agree_with_numpy():
    values = np.random.default_rng(0).normal(size=(9, 50))
    values[1:][values[1:] > 0.5] = np.nan
    for share in (0.25, 0.5):
        np.testing.assert_allclose(quantile(values, share), np.nanquantile(values, share, axis=0))
