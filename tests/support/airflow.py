"""The shipped DAGs in a real Airflow, with no scheduler."""

import os
import shutil
import subprocess
import sys

import pytest

from nowcast.cli.shipped import DAGS


class Airflow:
    def __init__(self, folder, cities=()):
        self._settings = {
            "AIRFLOW_HOME": str(folder),
            "AIRFLOW__CORE__DAGS_FOLDER": str(DAGS),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{folder}/airflow.db",
            "NOWCAST_CITIES": os.pathsep.join(map(str, cities)),
        }

    def python(self, *args):
        done = subprocess.run(
            [sys.executable, *args], env=os.environ | self._settings, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout


@pytest.fixture(scope="session")
def airflow_database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("airflow")
    Airflow(folder).python("-m", "airflow", "db", "migrate")
    return folder / "airflow.db"


@pytest.fixture
def airflow(airflow_database, tmp_path):
    """For the city at ./city.toml."""
    (tmp_path / "airflow").mkdir()
    shutil.copy(airflow_database, tmp_path / "airflow")
    return Airflow(tmp_path / "airflow", [tmp_path / "city.toml"])
