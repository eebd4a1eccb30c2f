"""What holds for every name in the table."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from nowcast.errors import NowcastError
from nowcast.models import features
from nowcast.models.model import fit_model, load_model
from nowcast.models.scores import Scores
from nowcast.models.table import FAMILIES, MEMBERS, check_name, settings_of
from tests.support.histories import simulated_history, with_values

LEARNERS = ["lstm", "ca-mlp", "ca-cnn", *MEMBERS]
SERVED = [*MEMBERS, "ensemble"]
NAMES = [
    *("persistence", "recent-mean", "seasonal", "arma", "arma:paper", *SERVED),
    *(f"{name}:updates=100" for name in LEARNERS if name not in MEMBERS),
    *(f"{name}:paper:updates=100" for name in LEARNERS),
]


def mae(model, history, hours=48):
    issuer, scores = model.issuer(), Scores()
    for hour in range(history.end - hours, history.end):
        scores += issuer.issue(history.until(hour), 1).scores(history.values[hour - history.start])
    return scores.mae


def test_every_family_is_tried():
    assert {name.split(":")[0] for name in NAMES} == set(FAMILIES)


@pytest.mark.parametrize("name", NAMES)
def test_a_day_ahead_is_the_same_after_saving_as_plain_data(name, fitted, training, tmp_path):
    fitted(name).save(tmp_path / "model")
    assert {path.suffix for path in (tmp_path / "model").rglob("*.*")} <= {".json", ".safetensors", ".txt"}
    loaded = load_model(tmp_path / "model")
    assert loaded.card == fitted(name).card
    before, after = (model.issuer().issue(training, 24) for model in (fitted(name), loaded))
    np.testing.assert_allclose(before.upper, after.upper, rtol=1e-5)
    np.testing.assert_array_equal(np.isnan(after.value), np.isnan(training.values[-24:]))
    assert not ((after.lower < 0) | (after.lower > after.value) | (after.value > after.upper)).any()
    np.testing.assert_allclose(loaded.issuer().issue(training, 1).value[0], after.value[0], rtol=1e-5)


@pytest.mark.parametrize("name", [*SERVED, "arma"])
def test_served_models_beat_both_baselines(name, fitted, history):
    assert mae(fitted(name), history) < 0.8 * min(
        mae(fitted(one), history) for one in ("persistence", "seasonal")
    )


def test_a_day_ahead_is_no_worse_than_the_usual(fitted, history, training):
    truth = history.values[len(training) :][:24]
    errors = [
        np.nanmean(abs(fitted(name).issuer().issue(training, 24).value - truth))
        for name in ("ensemble", "seasonal")
    ]
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.parametrize("name", [*SERVED, "ca-lstm:paper:updates=100", "ca-lightgbm:paper:updates=100"])
def test_the_parts_add_up_to_the_forecast(name, fitted, training):
    cells = np.array([3, 7, 19])
    parts = fitted(name).forecaster.parts(training)
    expected = fitted(name).issuer().issue(training, 1).value[0].ravel()[cells]
    np.testing.assert_allclose(
        sum(part.weight * part.forecast(part.inputs[cells]) for part in parts), expected, rtol=1e-4
    )
    categories = dict(zip(parts[0].names, parts[0].categories, strict=True))
    assert (categories["poi_food"], categories["road_primary"]) == ("land use", "roads")


def test_a_saved_model_outlives_a_change_of_its_familys_settings_and_inputs(
    fitted, training, tmp_path, monkeypatch
):
    fitted("ca-lstm").save(tmp_path)
    family, own_inputs = FAMILIES["ca-lstm"], features._own_inputs
    monkeypatch.setitem(
        FAMILIES, "ca-lstm", family._replace(served=replace(family.served, hidden=4, steps=6))
    )
    monkeypatch.setattr(features, "_own_inputs", lambda window: {"new": window.slow} | own_inputs(window))
    then, now = (one.issuer().issue(training, 3).value for one in (fitted("ca-lstm"), load_model(tmp_path)))
    np.testing.assert_array_equal(now, then)


def test_a_model_keeps_the_layers_that_it_was_trained_with(fitted, training):
    remapped = replace(training, layers={"building_public": np.ones(training.shape)})
    first, second = (fitted("ensemble").issuer().issue(one, 1).value for one in (training, remapped))
    np.testing.assert_array_equal(first, second)


def test_an_outage_or_no_weather_does_not_collapse_the_forecast(fitted, history):
    now = history.until(history.end - 12)
    silent = replace(with_values(now, np.s_[-2:, 1:4, 1:4], np.nan), weather=now.weather * np.nan)
    usual, forecast = (fitted("ensemble").issuer().issue(one, 2).value for one in (now, silent))
    np.testing.assert_allclose(forecast, usual, rtol=0.25)


def test_forecasts_go_on_after_two_days_of_silence(fitted, history):
    forecast = fitted("ensemble").issuer().issue(with_values(history, np.s_[-48:], np.nan), 2).value
    np.testing.assert_allclose(forecast, fitted("ensemble").issuer().issue(history, 2).value, rtol=0.5)


def test_a_cell_that_begins_to_report_is_forecast_from_its_first_hour(fitted, history):
    forecast = fitted("ensemble").issuer().issue(with_values(history, np.s_[-1, 0, 0], 400), 1).value
    assert 250 < forecast[0, 0, 0] < 600


def test_a_forecast_depends_on_the_history_alone(fitted, history, tmp_path):
    """So a restarted worker agrees with one that has been running, even if a frame was revised."""
    model = fitted("ca-lightgbm")
    mae(model, history, 8)
    revised = with_values(history, -3, history.values[-3] * 1.3)
    model.save(tmp_path / "model")
    running, restarted = (
        one.issuer().issue(revised, 2).value for one in (model, load_model(tmp_path / "model"))
    )
    np.testing.assert_allclose(running, restarted, rtol=1e-5)


@pytest.mark.parametrize(("shape", "factor"), [((1, 1), 1), ((2, 2), 0), ((1, 14), 1e-6)])
def test_three_days_are_enough_even_for_an_odd_city(shape, factor):
    history = simulated_history(72, shape)
    history = replace(history, values=history.values * np.float32(factor))
    forecast = fit_model("ensemble", history).issuer().issue(history, 24).value
    np.testing.assert_allclose(forecast, history.values[-24:], rtol=0.6, atol=1e-7)


def test_less_than_three_days_is_refused(history):
    with pytest.raises(NowcastError, match="three days"):
        fit_model("ca-lstm", with_values(history.last(80), np.s_[10:19], np.nan))


def test_another_grid_is_refused(fitted):
    with pytest.raises(NowcastError, match="retrain"):
        fitted("ca-lstm").issuer().issue(simulated_history(shape=(5, 4)), 1)


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("oracle", "persistence, "),
        ("gan:big", "paper, radius"),
        ("gan:radius=-1", "0, 1"),
        ("ensemble:paper", "no"),
    ],
)
def test_a_wrong_name_lists_the_right_ones(name, hint):
    with pytest.raises(NowcastError, match=hint):
        check_name(name)


def test_a_name_can_set_the_neighbourhood():
    settings = settings_of("ca-lstm:paper:radius=3:neighbourhood=moore")
    assert (settings.layers, settings.radius, settings.neighbourhood) == (2, 3, "moore")


def test_libraries_load_only_with_the_families_that_need_them():
    script = (
        "import sys, nowcast.models.model as model; assert not {'torch', 'lightgbm'} & set(sys.modules);"
        "[model.create(name) for name in ('ca-lstm', 'convlstm', 'gan')];"
        "assert 'lightgbm' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
