import os
import signal
from pathlib import Path

import pytest

from nowcast.demo.backfill import backfill
from nowcast.demo.simulation import Simulation, write_simulated_city
from tests.support.cities import MONDAY
from tests.support.kafka import LocalBroker
from tests.support.processes import Processes

pytest_plugins = ["tests.support.airflow", "tests.support.lifecycle"]


def pytest_configure():
    # A script's background jobs ignore Ctrl-C, and so would every program to which a test sends it.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """By its name, this long test would come near the end, and leave the other worker idle."""
    items.sort(key=lambda item: item.path.name != "test_end_to_end.py")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a state folder and a registry of its own."""
    monkeypatch.setenv("NOWCAST_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.chdir(tmp_path)
    yield tmp_path / "home"
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # MLflow sets it


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("NOWCAST_DATA"):
        pytest.skip("needs the real data sets: set NOWCAST_DATA to their folder")
    return Path(os.environ["NOWCAST_DATA"])


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One real Kafka for the whole run. Tests keep apart by the names of their cities."""
    with LocalBroker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def simulated(tmp_path):
    """A simulated city of 6 x 8 cells at ./city.toml, with five days stored."""
    city = write_simulated_city(tmp_path / "city.toml", 6, 8)
    backfill(city, Simulation(city), range(MONDAY, MONDAY + 120))
    return city
