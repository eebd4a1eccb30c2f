"""A small simulated city that a test can move on hour by hour, with the worker's core watching it."""

import json
import shutil
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import pytest

from nowcast.city.file import load_city
from nowcast.demo.backfill import backfill
from nowcast.demo.simulation import Simulation, write_simulated_city
from nowcast.feed.live import Live
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import store_records
from nowcast.lifecycle.registry import Registry
from nowcast.lifecycle.training import Round, train
from nowcast.records.sites import load_sites
from tests.support.cities import MONDAY


class Topics(defaultdict):
    """An outlet that keeps what was confirmed."""

    def __init__(self):
        super().__init__(list)
        self._sent = []

    def send(self, name, value, **_):
        self._sent.append((name, json.loads(value)))

    def confirm(self):
        for name, message in self._sent:
            self[name].append(message)
        self._sent = []


class Town:
    def __init__(self, path="city.toml"):
        self.path = Path(path).absolute()
        self.city = load_city(self.path)
        self.simulation, self.topics = Simulation(self.city), Topics()
        self.frames = Frames(self.city)

    @property
    def registry(self):
        return Registry(self.city)

    @property
    def now(self):
        return self.frames.store.counts.closed_hours().stop

    def configure(self, more):
        self.path.write_text(f"{self.path.read_text()}\n{more}\n")
        self.__init__(self.path)

    def train(self, *names):
        """Without the plot and the ranking, which take longer than a baseline's fit."""
        said = []
        with patch("nowcast.lifecycle.training.plot_fit"), patch.object(Round, "_explain", return_value={}):
            train(self.city, names, said.append)
        return said[-1]

    def start(self, **options):
        live = Live(Frames(self.city), self.topics, **options)
        live.models.follow()
        live.beat()
        return live

    def pass_hours(self, count, factor=1.0, live=None, weather=True):
        """Store the next hours. With `live`, returns its reports on them."""
        hours = range(self.now, self.now + count)
        records = (self.simulation.records(hour, factor) for hour in hours)
        store_records(self.city, load_sites(self.city), records)
        if weather:
            self.frames.store.weather.write(self.simulation.weather(hours))
        return [live.take(hour, behind=True) for hour in hours] if live else None

    def files_of(self, version):
        source = self.registry.client.get_model_version(self.registry.name, version).source
        return Path(source.removeprefix("file://"), "data", "model")


def metric(live, name, **labels):
    return live.metrics.registry.get_sample_value(f"nowcast_{name}", labels)


@pytest.fixture(scope="session")
def town_template(tmp_path_factory):
    """Two weeks of frames and an empty registry, which take longer to make than to copy."""
    folder = tmp_path_factory.mktemp("town")
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("NOWCAST_HOME", str(folder / "home"))
        environment.delenv("MLFLOW_TRACKING_URI", raising=False)
        city = write_simulated_city(folder / "city.toml", 6, 8)
        backfill(city, Simulation(city), range(MONDAY, MONDAY + 14 * 24))
        Registry(city).exists()
    return folder


@pytest.fixture
def town(town_template, tmp_path):
    shutil.copytree(town_template, tmp_path, dirs_exist_ok=True)
    return Town()
