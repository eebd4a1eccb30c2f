from dataclasses import replace

import numpy as np
import pytest

from nowcast.models.issuer import Issuer, Prediction
from nowcast.models.model import fit_model
from nowcast.models.scores import Scores
from nowcast.models.table import create
from tests.support.histories import simulated_history


@pytest.fixture(scope="module")
def long():
    history = simulated_history(30 * 24, (6, 6), seed=1)
    return history, fit_model("ca-lightgbm", history.until(history.end - 240))


def test_cells_and_totals_are_covered_four_times_in_five(long):
    history, model = long
    issuer, zones = model.issuer(), np.kron(np.eye(2), np.ones(18))
    cells, totals = {1: Scores(), 2: Scores(), 6: Scores()}, Scores()
    for hour in range(model.card.end, history.end - 6):
        prediction, truth = issuer.issue(history.until(hour), 6), history.values[hour - history.start :]
        for horizon in cells:
            cells[horizon] += prediction.scores(truth[horizon - 1], horizon)
        totals += prediction.total(zones).scores(zones @ truth[0].ravel())
    assert [scores.coverage for scores in cells.values()] == pytest.approx([0.8] * 3, abs=0.03)
    assert totals.coverage == pytest.approx(0.8, abs=0.06)


def test_intervals_widen_when_the_city_gets_noisier_even_after_a_restart(long):
    history, model = long
    noise = np.exp(np.random.default_rng(0).normal(0, 0.2, history.values.shape), dtype=np.float32)
    noise[: model.card.end - history.start] = 1
    noisy = replace(history, values=history.values * noise)
    issuer, scores = model.issuer(), []
    for hour in range(model.card.end, model.card.end + 96):
        scores.append(issuer.issue(noisy.until(hour), 1).scores(noisy.values[hour - history.start]))
    assert scores[0].coverage < 0.5
    assert sum(scores[48:], Scores()).coverage == pytest.approx(0.8, abs=0.06)
    calm, restarted = (model.issuer().issue(one, 1) for one in (history, noisy))
    assert (restarted.upper - restarted.lower).mean() > 2 * (calm.upper - calm.lower).mean()


def test_an_untrained_baseline_calibrates_itself(long):
    history, issuer, scores = long[0], Issuer(create("seasonal")), Scores()
    for hour in range(history.end - 200, history.end):
        scores += issuer.issue(history.until(hour), 1).scores(history.values[hour - history.start])
    assert scores.coverage == pytest.approx(0.8, abs=0.05)


def test_a_total_is_surer_than_its_cells_unless_they_err_together():
    value, zone = np.full((1, 10, 10), 50.0), np.ones((1, 100))
    apart = np.random.default_rng(0).normal(0, 1 / 1.2816, (2000, 100))
    prediction = Prediction(value, value - 10, value + 10)
    assert prediction.total(zone).upper == 6000
    assert replace(prediction, draws=[apart]).total(zone).upper == pytest.approx(5100, abs=10)
    assert replace(prediction, draws=[apart[:, [0] * 100]]).total(zone).upper == pytest.approx(6000, abs=100)


def test_the_gan_draws_the_city_jointly(fitted, training):
    samples = fitted("gan").forecaster.sample(training, 500)[:, 1:]
    correlation = np.corrcoef(samples.T)[np.triu_indices(19, 1)]
    assert 0.15 < correlation.mean() < 0.75  # the simulated errors have 0.36
    assert 0.03 < np.median(samples.std(axis=0) / samples.mean(axis=0)) < 0.1  # and about 0.06


@pytest.mark.parametrize("kind", ["sum", "mean"])
def test_each_slot_improves_the_running_hour_and_the_next(kind, fitted, history, training):
    model = fitted("ensemble")
    if kind == "mean":
        history = replace(history, slots=history.slots * 4 / np.arange(1, 4)[:, None, None])
        model = fit_model("ca-lightgbm", history.until(training.end))
    issuer, scores = model.issuer(), np.full((4, 2), Scores())
    for hour in range(history.end - 31, history.end - 1):
        for seen in range(4):
            prediction = issuer.issue(history.until(hour, seen), 2)
            scores[seen] += [
                prediction.scores(history.values[hour - history.start + h], h + 1) for h in (0, 1)
            ]
    running, following = ([one.mae for one in column] for column in scores.T)
    assert running == sorted(running, reverse=True)
    assert running[2] < running[0] / 2
    assert following[3] < 0.9 * following[0]
    assert [one.coverage for one in scores[:, 0]] == pytest.approx([0.8] * 4, abs=0.1)


def test_a_cell_with_no_slots_keeps_its_forecast(fitted, history):
    now = history.until(history.end - 1, 2)
    now = replace(now, running=now.running.copy())
    now.running[:, 2, 2] = np.nan
    issuer = fitted("ca-lightgbm").issuer()
    refreshed, first = issuer.issue(now, 1).value[0], issuer.issue(replace(now, running=None), 1).value[0]
    assert refreshed[2, 2] == first[2, 2]
    assert refreshed[2, 3] != first[2, 3]


@pytest.mark.parametrize("name", ["persistence", "seasonal"])
def test_empty_nights_do_not_widen_the_days_intervals(name):
    calm = simulated_history(240, (3, 4))
    is_day = calm.calendar.hour_of_day(calm.start + np.arange(240)) >= 6
    rates = calm.values / 50 * np.where(is_day, 1, 0.002)[:, None, None]
    history = replace(calm, values=np.random.default_rng(0).poisson(rates).astype(np.float32))
    issuer = fit_model(name, history.until(history.end - 72)).issuer()
    said = [issuer.issue(history.until(hour), 1) for hour in range(history.end - 72, history.end)]
    widths = np.array([one.upper[0] - one.lower[0] for one in said])
    assert widths[is_day[-72:]].mean() < 2.5 * history.values[is_day].mean()
