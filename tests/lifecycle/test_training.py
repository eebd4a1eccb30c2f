import mlflow
import numpy as np
import pandas as pd

from nowcast.feed.rolling import forecast_now
from nowcast.frames.derive import Frames
from nowcast.lifecycle.registry import Registry
from nowcast.lifecycle.training import train
from tests.support.processes import nowcast


def test_the_best_first_fit_becomes_champion_and_loads_as_a_pyfunc(simulated, home):
    assert forecast_now(Frames(simulated), 1).model_version == "baseline"
    train(simulated, ["persistence", "ca-lstm"])
    train(simulated, ["seasonal"])
    assert Registry(simulated).aliased() == "2"
    assert not list(home.rglob("*.pkl"))

    nowcast("export", "--out", "frames.csv")
    nowcast("forecast", "--hours", 2, "--out", "forecast.csv")
    published = pd.read_csv("forecast.csv")
    assert set(published.model_version) == {2}
    mlflow.set_tracking_uri(Registry(simulated).uri)
    model = mlflow.pyfunc.load_model("models:/nowcast-simulated@champion")
    loaded = model.predict(pd.read_csv("frames.csv")[["time", "row", "col", "value"]])
    assert loaded.time.equals(published.time)
    assert np.nanmedian(abs(loaded.value / published.value - 1)) < 0.02  # it was given no weather
