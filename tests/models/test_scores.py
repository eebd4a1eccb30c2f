import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from nowcast.errors import NowcastError
from nowcast.models.scores import Scores


def test_scores_added_up_in_pieces_equal_independent_ones():
    random = np.random.default_rng(0)
    truth = random.gamma(2, 500, 300)
    value = 0.9 * truth + random.normal(0, 100, 300)
    scores = sum(map(Scores.of, np.split(truth, 3), np.split(value, 3)), Scores())
    assert scores.mae == pytest.approx(metrics.mean_absolute_error(truth, value))
    assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(truth, value))
    assert scores.r2 == pytest.approx(metrics.r2_score(truth, value))
    assert scores.pearson == pytest.approx(stats.pearsonr(truth, value).statistic)
    assert scores.bias == pytest.approx((value - truth).mean())


def test_a_true_zero_is_an_observation():
    scores = Scores.of(np.array([0.0, 0, 100]), np.array([50.0, 50, 100]))
    assert (scores.mae, scores.r2) == pytest.approx((100 / 3, 0.25))


def test_no_observation_gives_no_score():
    scores = Scores.of(np.full(3, np.nan), np.ones(3), np.zeros(3), np.ones(3))
    assert {scores.mae, scores.rmse, scores.bias, scores.r2, scores.pearson, scores.coverage} == {None}


def test_a_forecast_that_is_not_a_number_is_an_error():
    with pytest.raises(NowcastError, match="not a number"):
        Scores.of(np.ones(2), np.array([1, np.nan]))


def test_empty_cells_do_not_flatter_the_coverage():
    truth, value = np.array([0.0, 0, 9, 5]), np.array([0.0, 0, 5, 5])
    assert Scores.of(truth, value, 0.8 * value, 1.2 * value).coverage == 0.5
