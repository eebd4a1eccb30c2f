from dataclasses import replace

import numpy as np
import pytest

from nowcast.errors import NowcastError
from nowcast.evaluation.backtest import backtest
from nowcast.frames.derive import Frames
from nowcast.inputs import load_history, stored_hours
from nowcast.models.model import fit_model, load_model


@pytest.fixture
def history(simulated):
    frames = Frames(simulated)
    return load_history(frames, stored_hours(frames))


def test_a_saved_model_is_weights_and_json_and_forecasts_the_same(history, tmp_path):
    model = fit_model("ca-lstm", history)
    model.save(tmp_path / "model")
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".safetensors"}
    before, after = (one.issuer().issue(history, 24) for one in (model, load_model(tmp_path / "model")))
    np.testing.assert_array_equal(before.upper, after.upper)
    assert ((after.lower >= 0) & (after.lower <= after.value) & (after.value <= after.upper)).all()


def test_the_test_hours_do_not_reach_the_fit(history):
    changed = history.values.copy()
    changed[-6:] *= 1000
    first, second = (backtest("ca-lstm", one, 6) for one in (history, replace(history, values=changed)))
    np.testing.assert_array_equal(first.forecasts[0], second.forecasts[0])


def test_less_than_three_days_is_refused(history):
    with pytest.raises(NowcastError, match="three days"):
        fit_model("ca-lstm", history.last(71))


def test_an_unknown_name_lists_the_known_ones(history):
    with pytest.raises(NowcastError, match="persistence, "):
        fit_model("oracle", history)
