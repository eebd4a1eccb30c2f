import copy
from dataclasses import replace

import numpy as np
import pytest

from nowcast.errors import NowcastError
from nowcast.models.ensemble import blend_weights
from nowcast.models.model import fit_model, load_model
from nowcast.models.table import create
from tests.support.histories import simulated_history, with_values


def test_an_ensemble_of_saved_members_is_the_same_as_one_of_fresh_ones(fitted, training, tmp_path):
    names = ("ca-lstm", "ca-lightgbm")
    for name in names:
        fitted(name).save(tmp_path / name)
    fresh = fit_model("ensemble", training, members=[fitted(name) for name in names])
    saved = fit_model("ensemble", training, members=[load_model(tmp_path / name) for name in names])
    assert saved.card == fresh.card
    assert sum(saved.card.settings.values()) == pytest.approx(1)
    np.testing.assert_allclose(*(one.issuer().issue(training, 2).upper for one in (saved, fresh)), rtol=1e-5)


def test_members_of_another_window_are_refused(fitted, history):
    with pytest.raises(NowcastError, match="train them together"):
        fit_model("ensemble", history, members=[fitted("gan")])


def test_the_blend_favours_the_better_member_as_far_as_the_evidence_goes():
    random = np.random.default_rng(0)
    truth = random.normal(size=(168, 50))
    forecasts = truth + random.normal(size=(2, 168, 50)) * [[[1]], [[3]]]
    np.testing.assert_allclose(blend_weights(forecasts, truth), [0.7, 0.3], atol=0.02)  # the best is 0.9
    assert 0.5 < blend_weights(forecasts[:, :12], truth[:12])[0] < 0.55


def test_a_fit_starts_from_the_previous_one_only_where_that_is_sound(fitted, history, training):
    name = "ca-mlp:updates=100"
    previous = fitted(name)
    history, training = history.last(72), training.last(144)
    assert fit_model(name, history, previous).card.warm_start
    assert not previous.card.warm_start
    assert not fit_model(name, replace(history, layers={}), previous).card.warm_start
    assert not fit_model(name, training.until(training.end - 72), previous).card.warm_start


@pytest.mark.parametrize("name", ["ca-lightgbm", "gan:paper:updates=100"])
def test_validation_hours_reach_no_scale_profile_or_slope(name):
    history = simulated_history(96)
    changed = with_values(history, np.s_[-16:], history.values[-16:] * 1000)
    first, second = create(name).encoder, create(name).encoder
    split = history.end - 16
    lessons = [
        encoder.fit(one, split).split(split)[0] for encoder, one in ((first, history), (second, changed))
    ]
    np.testing.assert_equal(first.learnt, second.learnt)
    np.testing.assert_array_equal(lessons[0].inputs, lessons[1].inputs)


def test_a_planned_event_is_learnt_from_the_earlier_ones():
    history = simulated_history(240)
    stadium = np.zeros(history.shape, np.float32)
    stadium[1:3, 1:3] = 1
    past = history.start + np.array([40, 85, 111, 163, 190, 226])
    history.values[past - history.start] *= 1 + stadium
    history = replace(history, events=dict.fromkeys(past.tolist(), stadium))
    model = fit_model("ca-lightgbm", history)
    planned = replace(history, events={**history.events, history.end: stadium})
    without, with_event = (model.issuer().issue(one, 1).value[0] for one in (history, planned))
    np.testing.assert_allclose(with_event / without, 1 + stadium, rtol=0.2)


def test_bursts_in_the_slots_help_the_next_hour_and_do_not_bias_later_ones():
    calm = simulated_history(336, slots=6)
    random = np.random.default_rng(1)
    bursts = random.exponential(0.2, (336, 6, *calm.shape)) * (random.random((336, 6, *calm.shape)) < 0.2)
    extra = (bursts * calm.values[:, None]).cumsum(axis=1, dtype=np.float32)
    history = replace(calm, values=calm.values + extra[:, -1], slots=calm.slots + extra[:, :-1])
    hours, errors = range(history.end - 72, history.end - 24, 2), []
    for known in (history, replace(history, slots=None)):
        model = fit_model("ca-lightgbm:updates=100", known.until(hours.start)).forecaster
        said = np.array([model.predict(known.until(hour), 24) for hour in hours])
        truth = history.at(np.array(hours)[:, None] + np.arange(24)).reshape(said.shape)
        errors.append(abs(said - truth).mean(axis=(0, 2, 3)))
    assert errors[0][0] < errors[1][0]
    assert errors[0][6:].mean() < 1.03 * errors[1][6:].mean()


def test_trees_do_not_forecast_noisy_counts_too_high():
    calm, random = simulated_history(240, (6, 6)), np.random.default_rng(1)
    rates = calm.values / 30 * random.gamma(0.7, 1 / 0.7, calm.values.shape) ** 0.5
    history = replace(calm, values=random.poisson(rates).astype(np.float32))
    hours = np.arange(history.end - 48, history.end)
    model = fit_model("ca-lightgbm:updates=100", history.until(hours[0])).forecaster
    said = np.array([model.predict(history.until(hour), 1).ravel() for hour in hours])
    assert (said > history.at(hours)).mean() == pytest.approx(0.5, abs=0.06)


def test_a_nudge_to_every_hour_does_not_pile_up_over_a_day(fitted, training):
    plain = fitted("ca-lightgbm").forecaster
    nudged = copy.deepcopy(plain)
    nudged.encoder.learnt["slopes"][nudged.encoder.inputs.index("spread_between_days")] += 0.5
    before, after = (one.encoder.coast(training, 24)[-1] for one in (plain, nudged))
    np.testing.assert_allclose(after, before, rtol=1e-3)
