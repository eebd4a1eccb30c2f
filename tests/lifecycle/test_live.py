from datetime import datetime

import numpy as np
import polars as pl
import pytest

from nowcast.demo.backfill import backfill
from nowcast.demo.simulation import Simulation, write_simulated_city
from nowcast.feed.recent import Recent
from nowcast.feed.rolling import forecast_now
from nowcast.frames.calibration import Calibration
from nowcast.frames.counts import HourCounts
from nowcast.frames.ingest import store_records
from nowcast.hours import hour_of
from nowcast.records.sites import load_sites
from tests.support.cities import MONDAY, write_csv
from tests.support.lifecycle import Town, metric


def next_hours(town):
    return [
        hour_of(datetime.fromisoformat(one["time"]))
        for one in town.topics["forecasts"]
        if one["horizon"] == 1
    ]


def store(town, hour, factor=1.0):
    store_records(town.city, load_sites(town.city), [town.simulation.records(hour, factor)], replace=True)


def test_a_day_is_published_next_hour_first_and_scored_as_published(town):
    live = town.start()
    live.take(town.now - 1)
    assert [one["horizon"] for one in town.topics["forecasts"]] == list(range(1, 25))
    stored = town.frames.store.forecasts.read(town.now)
    np.testing.assert_allclose(
        np.array([one["value"] for one in town.topics["forecasts"]], float),
        np.where(stored.hidden, np.nan, stored.value),
        rtol=1e-6,
    )
    [report] = town.pass_hours(1, live=live)
    frame, before = town.frames.read(report.hour), town.frames.read(report.hour - 1)
    assert report.served[1].mae == pytest.approx(
        abs(stored.value[0] - frame.values)[~frame.hidden].mean(), 1e-4
    )
    assert metric(live, "baseline_mae", baseline="persistence") == pytest.approx(
        abs(before.values - frame.values)[~frame.hidden].mean(), 1e-4
    )


def test_no_weather_for_six_hours_and_forecasts_go_on_flagged(town):
    live = town.start()
    town.pass_hours(1, live=live)
    reports = town.pass_hours(6, live=live, weather=False)
    town.pass_hours(1, live=live)
    flagged = ["no-weather" in one["flags"] for one in town.topics["forecasts"] if one["horizon"] == 1]
    assert flagged == [False] * 3 + [True] * 4 + [False]
    assert all(report.served[1].count and not report.findings for report in reports)


def test_an_outage_is_left_out_of_scores_and_is_not_drift(town):
    live = town.start()
    town.pass_hours(1, live=live)
    silent = np.arange(48).reshape(6, 8)[2:5, 3:6]
    usual = town.frames.read(town.now - 1).values.ravel()[silent].sum()
    for hour in range(town.now, town.now + 3):
        records = town.simulation.records(hour).filter(~pl.col("site").is_in(silent.ravel().tolist()))
        store_records(town.city, load_sites(town.city), [records])
        report, frame = live.take(hour), town.frames.read(hour)
        assert report.served[1].count == 48 - 9 - frame.hidden.sum()
        assert not report.findings
        assert town.frames.store.forecasts.read(hour + 1).value[0].ravel()[silent].sum() > 0.7 * usual


def test_a_revision_reaches_later_forecasts_and_changes_no_earlier_one(town):
    live = town.start()
    town.pass_hours(3, live=live)
    store(town, town.now - 3, 2.0)
    assert live.take(town.now - 3) is None
    town.pass_hours(1, live=live)
    assert next_hours(town) == list(range(town.now - 3, town.now + 1))
    fresh = Recent(town.frames).reload(town.now - 1)
    assert live.recent.history.start == fresh.start
    np.testing.assert_array_equal(live.recent.history.values, fresh.values)


def test_a_gap_of_two_days_leaves_no_hour_without_a_forecast(town):
    live = town.start()
    town.pass_hours(1, live=live)
    first = town.now
    store(town, first + 48)
    live.take(first + 48)
    assert next_hours(town) == list(range(first, first + 50))
    assert "missing-frame" in town.frames.store.forecasts.read(first + 10).flags
    assert not town.topics["drift"]


@pytest.mark.parametrize("confirms", range(4))
def test_a_kill_between_any_two_steps_loses_no_forecast_and_no_drift(town, monkeypatch, confirms):
    live = town.start()
    town.pass_hours(1, 0.5, live)
    town.pass_hours(1, 0.5)
    left, confirm = iter(range(confirms)), town.topics.confirm
    with monkeypatch.context() as patch:
        patch.setattr(town.topics, "confirm", lambda: (next(left), confirm()))
        try:
            live.take(town.now - 1)
        except StopIteration:
            town.topics._sent.clear()
    town.start().take(town.now - 1)
    issued = [
        one for one in town.topics["forecasts"] if hour_of(datetime.fromisoformat(one["issued"])) == town.now
    ]
    assert {one["horizon"] for one in issued} == set(range(1, 25))
    assert [one["state"] for one in town.topics["drift"]] == ["started"]


def test_frames_loaded_from_files_are_noticed(town):
    live = town.start()
    live.look_around()
    town.pass_hours(2)
    backfill(town.city, town.simulation, range(MONDAY - 2, MONDAY))
    live.look_around()
    live.look_around()
    assert next_hours(town) == list(range(town.now - 2, town.now + 1))
    assert live.recent.history.start == MONDAY - 2


def test_replaced_counts_are_noticed_and_the_coming_day_is_forecast_again(town):
    live = town.start()
    live.look_around()
    store(town, town.now - 24, 2.0)
    live.look_around()
    live.look_around()
    assert next_hours(town) == [town.now] * 2
    first, second = (np.array(one["value"], float) for one in town.topics["forecasts"][::24])
    assert np.nansum(second) > np.nansum(first)
    expected = forecast_now(town.frames, 24).value
    np.testing.assert_array_equal(town.frames.store.forecasts.read(town.now).value, expected)


def test_a_new_calibration_is_noticed(town):
    write_csv("1,100", header="site,residents", path="residents.csv")
    town.configure('[people]\nresidents = "residents.csv"')
    town.train("seasonal")
    live = town.start()
    live.look_around()
    Calibration([3] * 24, [3] * 24).save(town.frames.store.files)
    live.look_around()
    before, after = town.topics["forecasts"][::24]
    assert (before["model_version"], after["model_version"]) == ("1", "baseline")
    assert np.array(after["value"], float) == pytest.approx(3 * np.array(before["value"], float), nan_ok=True)
    assert "calibration" in live.models.refusal
    town.train("seasonal")
    live.models.follow()
    town.pass_hours(1, live=live)
    assert town.topics["forecasts"][-1]["model_version"] == "2"


def test_a_worker_that_starts_on_a_new_grid_forecasts_the_coming_day_again(town):
    town.start().look_around()
    town.path.write_text(town.path.read_text().replace("rows = 6", "rows = 5"))
    town = Town()
    town.start().look_around()
    assert town.frames.store.forecasts.read(town.now).value.shape == (24, 5, 8)


def test_each_slot_refreshes_the_running_hour_and_the_next(tmp_path):
    city = write_simulated_city(tmp_path / "city.toml", 4, 4, slot_minutes=20)
    backfill(city, Simulation(city), range(MONDAY, MONDAY + 109))
    town = Town()
    counts, hour = town.frames.store.counts, MONDAY + 108
    store(town, hour, 1.5)
    whole, sites = counts.read(hour), load_sites(city)

    def seen(minutes):
        table = whole.table.filter(pl.col("minute") < minutes)
        counts.write([HourCounts(hour, table, sites.version, minutes=minutes)], sites)

    seen(20)
    town.train("ca-lightgbm")
    live = town.start()
    for minutes in (20, 20, 40):
        seen(minutes)
        live.take(hour, minutes)
    issued = [(one["issued"][14:16], one["horizon"]) for one in town.topics["forecasts"][24:]]
    assert issued == [("20", 1), ("20", 2), ("40", 1), ("40", 2)]
    seen(60)
    truth, forecasts = town.frames.read(hour).values, town.frames.store.forecasts
    errors = [abs(forecasts.read(hour, minutes).value[0] - truth).mean() for minutes in (0, 40)]
    assert errors[1] < errors[0] / 2
