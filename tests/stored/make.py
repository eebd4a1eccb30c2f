"""`python -m tests.stored.make NAME`: a simulated city in today's formats, and what it reads as."""

import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from nowcast.demo.backfill import backfill
from nowcast.demo.simulation import Simulation, write_simulated_city
from nowcast.feed.live import Live
from nowcast.frames.derive import Frames
from nowcast.inputs import load_history
from nowcast.lifecycle.package import pack
from nowcast.models.model import fit_model
from tests.support.cities import MONDAY
from tests.support.processes import nowcast

HOURS = range(MONDAY, MONDAY + 72)


def make():
    city = write_simulated_city(Path("city.toml"), 3, 4, 30)
    backfill(city, Simulation(city), HOURS)
    frames = Frames(city)
    history = load_history(frames, HOURS)
    model = fit_model("ensemble", history)
    pack(model, frames, Path("model"))
    live = Live(frames)
    live.take(HOURS[-1])
    nowcast("export", "--out", "frames.csv")
    expected = {
        "weather": history.weather,
        "published": frames.store.forecasts.read(HOURS.stop).upper,
        "predicted": model.issuer().issue(history, 3).value,
    }
    np.savez("expected.npz", **expected)


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["NOWCAST_HOME"] = "home"
        make()
        shutil.make_archive(str(archive), "xztar")
