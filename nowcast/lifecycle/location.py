"""Where a city's registry is. Asking does not import MLflow, which takes seconds."""

import os
import tempfile
from pathlib import Path

from filelock import FileLock

from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.home import home

_DATABASE = "mlflow.db"


class RegistryError(NowcastError):
    """MLflow did not do what was asked."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


def registered_name(city: City) -> str:
    return f"nowcast-{city.name}"


def named_uri(city: City) -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or city.servers.mlflow


def has_registry(city: City) -> bool:
    return bool(named_uri(city)) or (home() / _DATABASE).exists()


def local_uri() -> str:
    """This machine's database. It is made aside, as MLflow cannot finish one that was interrupted."""
    database = home() / _DATABASE
    with FileLock(home() / "mlflow.lock"):
        if not database.exists():
            from mlflow import MlflowClient

            with tempfile.TemporaryDirectory(prefix=".mlflow-", dir=home()) as folder:
                draft = Path(folder, _DATABASE)
                MlflowClient(f"sqlite:///{draft}")
                draft.rename(database)
    return f"sqlite:///{database}"


def local_artifacts_uri() -> str:
    return (home() / "mlartifacts").as_uri()
