import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from nowcast.cli.evaluating import app
from nowcast.errors import NowcastError
from nowcast.evaluation.backtest import Backtest, Plan, backtest, morans_i
from nowcast.frames.derive import Frames
from nowcast.inputs import load_history, stored_hours
from nowcast.lifecycle.shadow import scorable
from nowcast.models.model import fit_model
from tests.support.cities import MONDAY, write_city
from tests.support.feed import store_grids
from tests.support.histories import simulated_history, with_values
from tests.support.zones import write_zones


def test_the_test_hours_reach_neither_the_fit_nor_an_earlier_forecast(tmp_path):
    history = simulated_history(80, (2, 3), slots=3)
    factor = np.where(np.arange(80) < 76, 1, 1000).astype(np.float32)
    changed = replace(
        history,
        values=history.values * factor[:, None, None],
        slots=history.slots * factor[:, None, None, None],
        weather=history.weather * factor[:, None],
    )

    def first_forecast(history, folder):
        def fit(name, training):
            members = [fit_model(member, training) for member in ("ca-lstm", "ca-lightgbm")]
            model = fit_model(name, training, members=members)
            model.save(folder)
            return model

        _, prediction = next(Backtest("ensemble", history, Plan(4)).run(fit))
        return prediction.upper, {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}

    first, second = first_forecast(history, tmp_path / "a"), first_forecast(changed, tmp_path / "b")
    np.testing.assert_array_equal(first[0], second[0])
    assert first[1] == second[1]


def test_every_breakdown_matches_a_plain_calculation():
    history = simulated_history(120)
    result = backtest("persistence", history, Plan(24, horizons=3))
    errors = history.values[-25:-1] - history.values[-24:]
    assert (result.scores.mae, result.skill) == pytest.approx((abs(errors).mean(), 0))
    assert result.by_horizon[3].mae == pytest.approx(
        abs(history.values[-25:-3] - history.values[-22:]).mean()
    )
    assert result.by_hour[1].mae == pytest.approx(abs(errors[0]).mean())  # midnight UTC, in Rome
    np.testing.assert_allclose(result.cell_mae, abs(errors).mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(result.cell_bias, errors.mean(axis=0), atol=1e-3)


def test_rolling_origins_fit_anew_on_a_sliding_window():
    history, windows = simulated_history(120), []

    def fit(name, training):
        windows.append((training.start - history.start, training.end - history.start))
        return fit_model(name, training)

    hours = [hour for hour, _ in Backtest("seasonal", history, Plan(10, folds=3, train_hours=80)).run(fit)]
    assert windows == [(10, 90), (20, 100), (30, 110)]
    assert hours == list(range(history.end - 30, history.end))


def test_missing_and_hidden_cells_are_not_scored():
    history = with_values(simulated_history(100), np.s_[-4:, 0, 0], np.nan)
    hidden = np.arange(20).reshape(1, 4, 5) == 1
    result = backtest("seasonal", history, 4, hidden.repeat(4, axis=0))
    assert result.scores.count == 4 * 18
    assert result.summary()["cell_mae"][0][:2] == [None, None]
    assert backtest("seasonal", with_values(history, np.s_[-4:], np.nan), 4).summary()["mae"] is None


def test_a_hidden_cell_that_looks_full_is_scored_neither_here_nor_live():
    halves = {str(site): (site / 2, 0, (site + 1) / 2, 1) for site in range(4)}
    write_zones(halves, "sites.geojson", "site")
    city = write_city('kind = "presence"\nsites = "sites.geojson"', rows=1, cols=2)
    store_grids(city, MONDAY, [[25, 12, 12, 12]] * 73)
    frames = Frames(city)
    history = load_history(frames, stored_hours(frames))
    assert not frames.hides(history.values, MONDAY)[:, 0, 0].any()

    CliRunner().invoke(app, "--test-hours 1 --models persistence --scores s.json", catch_exceptions=False)

    assert json.loads(Path("s.json").read_text())[0]["cell_bias"] == [[None, None]]
    assert np.isnan(scorable(frames, history, history.end - 1)).all()


def test_morans_i_matches_its_definition():
    grid = np.random.default_rng(0).normal(size=(4, 5)).cumsum(axis=1)
    grid[1, 2] = np.nan
    places, values = np.argwhere(np.isfinite(grid)), grid[np.isfinite(grid)] - np.nanmean(grid)
    weights = abs(places[:, None] - places).sum(axis=-1) == 1
    assert morans_i(grid) == pytest.approx(
        len(values) / weights.sum() * (values @ weights @ values) / (values @ values)
    )
    assert morans_i(np.indices((4, 4)).sum(axis=0) % 2.0) == pytest.approx(-1)
    assert morans_i(np.ones((3, 3))) is None


@pytest.mark.parametrize(
    ("plan", "reason"),
    [
        (Plan(0), "at least 1"),
        (Plan(24, folds=3), "three days"),
        (Plan(4, horizons=25), "1 to 24"),
        (Plan(4, train_hours=10), "three days"),
        (Plan(4, refresh=True), "slot_minutes"),
    ],
)
def test_an_impossible_plan_is_refused(plan, reason):
    with pytest.raises(NowcastError, match=reason):
        backtest("persistence", simulated_history(120), plan)


def test_the_command_writes_forecasts_and_scores(simulated):
    arguments = (
        "--test-hours 6 --folds 2 --hours 3 --models persistence,seasonal --out f.parquet --scores s.json"
    )
    done = CliRunner().invoke(app, arguments.split(), catch_exceptions=False)
    table, scores = pd.read_parquet("f.parquet"), json.loads(Path("s.json").read_text())
    assert list(table.columns[:5]) == ["model", "time", "row", "col", "value"]
    assert table.groupby("model").size().to_dict() == {"persistence": 12 * 48, "seasonal": 12 * 48}
    assert (list(scores[1]["by_horizon"]), list(scores[1]["by_fold"])) == (["1", "2", "3"], ["1", "2"])
    assert f"{scores[1]['mae']:.5g}" in done.output.splitlines()[2]
