"""The procedures in docs/operations.md."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from nowcast.city.file import load_city
from nowcast.feed.rolling import forecast_now
from nowcast.frames.derive import Frames
from nowcast.lifecycle.training import train


def test_a_restored_backup_forecasts_the_same(simulated, home):
    train(simulated, ["seasonal"])
    before = forecast_now(Frames(simulated), 2)
    backup = Path("backup")
    shutil.copytree(home / "simulated" / "store", backup / "simulated" / "store")
    with (
        closing(sqlite3.connect(home / "mlflow.db")) as live,
        closing(sqlite3.connect(backup / "mlflow.db")) as copy,
    ):
        live.backup(copy)
    shutil.copytree(home / "mlartifacts", backup / "mlartifacts")

    shutil.rmtree(home)
    shutil.copytree(backup, home)
    after = forecast_now(Frames(simulated), 2)
    assert after.model_version == "1"
    np.testing.assert_array_equal(after.value, before.value)


def test_a_new_grid_needs_only_a_new_fit(simulated):
    train(simulated, ["seasonal"])
    before = forecast_now(Frames(simulated), 1)
    settings = Path("city.toml").read_text()
    for old, new in (("size_m = 250", "size_m = 500"), ("rows = 6", "rows = 3"), ("cols = 8", "cols = 4")):
        settings = settings.replace(old, new)
    Path("city.toml").write_text(settings)
    coarse = load_city(Path("city.toml"))
    assert "champion-refused" in forecast_now(Frames(coarse), 1).flags

    train(coarse, ["seasonal"])
    after = forecast_now(Frames(coarse), 1)
    assert (after.model_version, after.value.shape) == ("2", (1, 3, 4))
    assert after.value.sum() == pytest.approx(before.value.sum(), rel=0.02)
