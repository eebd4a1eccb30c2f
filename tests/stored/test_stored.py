"""What earlier releases stored opens whole. The archives are of a simulated city, and are never rewritten."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nowcast.city.file import load_city
from nowcast.frames.derive import Frames
from nowcast.inputs import load_history
from nowcast.lifecycle.package import unpack
from tests.stored.make import HOURS
from tests.support.processes import nowcast


@pytest.mark.parametrize("archive", ["format-1.tar.xz"])
def test_frames_weather_forecasts_and_models_open(archive):
    shutil.unpack_archive(Path(__file__).with_name(archive), filter="data")
    nowcast("export", "--out", "today.csv")
    then = pd.read_csv("frames.csv")
    pd.testing.assert_frame_equal(pd.read_csv("today.csv")[then.columns], then)

    frames, expected = Frames(load_city(Path("city.toml"))), np.load("expected.npz")
    history = load_history(frames, HOURS)
    np.testing.assert_allclose(history.weather, expected["weather"], rtol=1e-6)
    np.testing.assert_array_equal(frames.store.forecasts.read(HOURS.stop).upper, expected["published"])
    predicted = unpack("1", frames, Path("model")).issuer().issue(history, 3).value
    np.testing.assert_allclose(predicted, expected["predicted"], rtol=1e-2)
