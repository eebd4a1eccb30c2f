"""The papers' parts, against their equations and against series whose answer is known."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import torch
from scipy import signal

from nowcast.hours import hour_of
from nowcast.models.arma import fit_arma
from nowcast.models.convergence import convergence
from nowcast.models.convlstm import ConvLstmLayer
from nowcast.models.levels import significant_lags
from nowcast.models.neighbourhood import neighbour_cells
from nowcast.models.table import create
from tests.support.histories import simulated_history


def test_neighbourhoods_have_the_papers_shapes():
    assert sorted(neighbour_cells((5, 5), 2, "diamond")[12]) == [
        2,
        6,
        7,
        8,
        10,
        11,
        12,
        13,
        14,
        16,
        17,
        18,
        22,
    ]
    assert sorted(neighbour_cells((5, 5), 1, "moore")[12]) == [6, 7, 8, 11, 12, 13, 16, 17, 18]
    assert sorted(set(neighbour_cells((5, 5), 1, "diamond")[4])) == [3, 4, 9]  # no wrapping round


def test_the_steps_follow_the_autocorrelation():
    noise = np.random.default_rng(0).normal(size=(2000, 20))
    assert significant_lags(signal.lfilter(np.ones(4), 1, noise, axis=0)) == 3


def test_arma_recovers_the_terms_of_each_cell():
    noise = np.random.default_rng(0).normal(size=20_000)
    terms = [(0.2, -0.6, 0.4), (1.2, -0.5, -0.2)]
    series = np.stack(
        [signal.lfilter([1, moving], [1, -first, -second], noise) for first, second, moving in terms], 1
    )
    series[::97] = np.nan
    np.testing.assert_allclose(fit_arma(series).T, terms, atol=0.06)


def test_convlstm_on_one_cell_without_peepholes_is_an_lstm():
    layer, lstm, frames = ConvLstmLayer(2, 3, 0.2).eval(), torch.nn.LSTM(2, 3), torch.randn(5, 4, 2, 1, 1)
    with torch.no_grad():
        lstm.weight_ih_l0.copy_(layer.from_input.weight[..., 1, 1])
        lstm.weight_hh_l0.copy_(layer.from_state.weight[..., 1, 1])
        lstm.bias_ih_l0.copy_(layer.from_input.bias)
        lstm.bias_hh_l0.zero_()
        expected = lstm(frames[..., 0, 0])[0]
        torch.testing.assert_close(layer(frames)[..., 0, 0], expected)
        layer.peepholes.fill_(1)
        assert not torch.allclose(layer(frames)[..., 0, 0], expected, atol=1e-3)


def test_the_gan_learns_from_the_previous_frame_and_its_control_cannot():
    curves = convergence(simulated_history(336, (5, 5)), seeds=1, epochs=40)
    assert curves["conditional"].shape == (1, 40)
    assert curves["conditional"][0, -5:].mean() < 0.7 * curves["noise only"][0, -5:].mean()


@pytest.mark.parametrize("day", [datetime(2024, 3, 31, tzinfo=UTC), datetime(2024, 10, 27, tzinfo=UTC)])
def test_the_usual_follows_local_time_across_a_clock_change(day):
    history = simulated_history(240, (1, 1), start=hour_of(day) - 216)
    local = history.calendar.hour_of_day(np.arange(history.start, history.end + 24)).astype(np.float32)
    history = replace(history, values=local[:240, None, None])
    usual = create("seasonal").predict(history, 24).ravel()
    exists = local[240:] != 2  # 02:00 is skipped in spring, and the hour beside it stands in
    np.testing.assert_allclose(usual[exists], local[240:][exists], atol=1e-4)
