from dataclasses import replace

import numpy as np
import pytest

from nowcast.evaluation.backtest import SharedFits
from tests.support.histories import simulated_history


@pytest.fixture(scope="session")
def history():
    """Twelve days with slots, a map, and a cell that no site covers. Models are fitted on the first ten."""
    history = simulated_history(12 * 24, slots=4)
    history.values[:, 0, 0] = history.slots[:, :, 0, 0] = np.nan
    layers = {"poi_food": np.arange(20.0).reshape(4, 5), "road_primary": np.eye(4, 5)}
    return replace(history, layers=layers)


@pytest.fixture(scope="session")
def training(history):
    return history.until(history.end - 48)


@pytest.fixture(scope="session")
def fitted(training):
    fit, models = SharedFits(), {}
    return lambda name: models.get(name) or models.setdefault(name, fit(name, training))
