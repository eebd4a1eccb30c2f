import json
from dataclasses import replace
from itertools import permutations

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from nowcast.cli.main import app
from nowcast.context.layer_store import write_layers
from nowcast.errors import NowcastError
from nowcast.evaluation.attribution import BASE, Attributor
from nowcast.evaluation.explain import GROUPS, HiddenCell, explain_cell, rank_citywide, rank_trained
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from nowcast.hours import time_of
from nowcast.inputs import load_history, stored_hours
from nowcast.models.model import fit_model
from nowcast.models.parts import Part
from nowcast.models.table import FAMILIES, MEMBERS
from tests.support.cities import MONDAY, write_city, write_csv
from tests.support.feed import store_grids

INPUTS = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)


def part(**fields):
    plain = Part(["a", "b", "unused"], ["history"] * 3, INPUTS, INPUTS, np.zeros(3), lambda score: score)
    return replace(plain, **fields)


def contributions(one, rows=5, draws=64):
    return Attributor([one]).attribute([one.inputs[:rows]], draws)


def test_on_an_lstm_contributions_add_up_and_an_unused_input_gets_none():
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(1, 4, batch_first=True)
    one = part(network=lambda inputs: lstm(inputs[:, :2, None])[0][:, -1].sum(-1), link=np.exp)

    shares = contributions(one)

    np.testing.assert_allclose(shares.sum(axis=1), one.forecast(INPUTS[:5]), rtol=1e-5)
    np.testing.assert_allclose(shares[BASE], np.exp(one.score(INPUTS).mean()), rtol=1e-5)
    assert not shares["history", "unused"].any() and shares["history"][["a", "b"]].all(axis=None)


@pytest.mark.parametrize("learner", ["network", "booster"])
def test_values_match_shapley_values_found_by_brute_force(learner):
    def truth(inputs):
        return inputs[:, 0] ** 2 + 2 * inputs[:, 1]

    trees = lightgbm.train({"verbosity": -1, "min_data_in_leaf": 3}, lightgbm.Dataset(INPUTS, truth(INPUTS)))
    one = part(slopes=np.array([0, 1, 0]), **{learner: truth if learner == "network" else trees})
    expected = np.zeros((3, 3))
    for row in range(3):
        for order in permutations(range(3)):
            mixed = INPUTS.copy()
            for column in order:
                expected[row, column] -= one.score(mixed).mean() / 6
                mixed[:, column] = INPUTS[row, column]
                expected[row, column] += one.score(mixed).mean() / 6

    np.testing.assert_allclose(contributions(one, 3, 2000)["history"], expected, atol=0.15)


@pytest.fixture
def frames(simulated):
    frames = Frames(simulated)
    layers = np.random.default_rng(0).random((3, 6, 8))
    write_layers(
        frames.store,
        simulated.grid,
        dict(zip(["building_coverage", "landuse_green", "road_crossings"], layers, strict=True)),
    )
    return frames


@pytest.mark.parametrize("name", ["ensemble", "ca-lstm:paper:updates=100", "seasonal"])
def test_a_cells_contributions_add_up_to_the_issued_forecast(frames, name, monkeypatch):
    history = load_history(frames, stored_hours(frames))
    for member in MEMBERS:
        family = FAMILIES[member]
        monkeypatch.setitem(FAMILIES, member, family._replace(served=replace(family.served, updates=100)))
    model = fit_model(name, history)
    row, col = map(int, np.unravel_index(history.values[-12:].min(axis=0).argmax(), history.shape))

    for hour in (history.end, history.end - 10):
        found = explain_cell(frames, model, row, col, hour)

        issued = model.issuer().issue(history.until(hour), 1).value[0, row, col]
        assert found.forecast == pytest.approx(issued, rel=1e-4)
        for entries in (found.variables, found.categories, found.groups):
            assert found.base + sum(entry["contribution"] for entry in entries) == pytest.approx(
                found.forecast
            )
    ranking = rank_trained(model, history)
    assert {entry["name"] for entry in ranking.categories} == set(GROUPS)
    assert sum(ranking.metrics()[f"shap_{group}"] for group in set(GROUPS.values())) == pytest.approx(1)
    json.dumps([found.as_dict(), ranking.as_dict()], allow_nan=False)
    if name == "ensemble":
        assert ranking.variables[0]["name"] == "seasonal_profile"
        assert {entry["category"] for entry in found.variables} == set(GROUPS)


def test_a_hidden_cell_is_never_explained_and_no_explanation_gives_its_count_away():
    def town(name, small):
        city = write_city('kind = "presence"', name=name, rows=1, cols=3, path=f"{name}.toml")
        times = [time_of(MONDAY + hour).isoformat() for hour in range(30)]
        counts = {1: 45, 2: small}
        ingest(
            city, [write_csv(*(f"{time},{site},{count}" for time in times for site, count in counts.items()))]
        )
        return Frames(city)

    five, nine = town("five", 5), town("nine", 9)

    assert explain_cell(five, "seasonal", 0, 0) == explain_cell(nine, "seasonal", 0, 0)
    with pytest.raises(HiddenCell):
        explain_cell(five, "seasonal", 0, 1)
    for place, reason in [
        ((0, 2), "never been observed"),
        ((0, -1), "no cell"),
        ((0, 0, MONDAY + 31), "one hour ahead"),
    ]:
        with pytest.raises(NowcastError, match=reason):
            explain_cell(five, "persistence", *place)


def test_a_ranking_leaves_hidden_cells_out():
    city = write_city('kind = "presence"', rows=1, cols=4)
    store_grids(city, MONDAY, [[40, 5, 5, 60]] * 72)
    frames = Frames(city)
    model = fit_model("persistence", load_history(frames, stored_hours(frames)))
    assert rank_citywide(frames, model).variables[0]["importance"] == pytest.approx(10)


def test_the_command_explains_the_champion(simulated):
    def nowcast(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    with pytest.raises(NowcastError, match="nowcast train"):
        nowcast("explain")
    nowcast("train", "--models=ca-lightgbm:updates=100")
    nowcast("forecast", "--out=forecast.csv")
    published = pd.read_csv("forecast.csv").dropna(subset="value").iloc[0]

    cell = ("explain", f"--row={published.row}", f"--col={published.col}", f"--time={published.time}")
    found = json.loads(nowcast(*cell, "--json"))

    assert found["forecast"] == pytest.approx(published.value, rel=1e-3) and found["model_version"] == "1"
    assert all(word in nowcast(*cell) for word in ("Simulated", "seasonal_profile", "temporal"))
    assert "natural" in nowcast("explain")
    with pytest.raises(NowcastError, match=r"no version 9; the newest are 1 "):
        nowcast("explain", "--version=9")
    with pytest.raises(NowcastError, match="offset"):
        nowcast(*cell, "--time=2024-02-08T10:00")
