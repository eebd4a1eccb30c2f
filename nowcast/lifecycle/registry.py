"""A city's registered model in MLflow."""

import json
import os
import tempfile
from dataclasses import dataclass
from importlib.metadata import version as installed_version
from pathlib import Path

import mlflow
from filelock import FileLock
from mlflow.exceptions import MlflowException

from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.home import home
from nowcast.hours import time_of
from nowcast.lifecycle import pyfunc
from nowcast.models.model import Model, load_model

CHAMPION = "champion"


@dataclass(frozen=True)
class Registered:
    version: str
    model: Model


class Registry:
    def __init__(self, city: City) -> None:
        self.city, self.name = city, f"nowcast-{city.name}"
        self._uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / 'mlflow.db'}"
        mlflow.set_tracking_uri(self._uri)
        # MLflow makes its tables on first use, and two processes doing so at once corrupt them.
        with FileLock(home() / "mlflow.lock"):
            self.client = mlflow.MlflowClient(self._uri, self._uri)

    def register(self, model: Model) -> str:
        """Log the model as a new version, and return its number."""
        card = model.card
        with (
            tempfile.TemporaryDirectory() as scratch,
            mlflow.start_run(experiment_id=self._experiment(), run_name=card.name),
        ):
            folder = Path(scratch, "model")
            model.save(folder)
            (folder / pyfunc.CITY_FILE).write_text(json.dumps(self._description()), encoding="utf-8")
            window = {
                "data_start": time_of(card.start).isoformat(),
                "data_end": time_of(card.end).isoformat(),
            }
            mlflow.log_params({"family": card.name, **window})
            mlflow.log_metrics({f"validation_{name}": score for name, score in card.validation.items()})
            logged = mlflow.pyfunc.log_model(
                name="model",
                loader_module=pyfunc.__name__,
                data_path=str(folder),
                signature=pyfunc.SIGNATURE,
                pip_requirements=[f"nowcast=={installed_version('nowcast')}"],
            )
            tags = {"family": card.name, "simulated": str(self.city.simulated).lower()}
            return str(mlflow.register_model(logged.model_uri, self.name, tags=tags).version)

    def aliased(self, alias: str = CHAMPION) -> str | None:
        """The version that `alias` points at."""
        try:
            version = self.client.get_registered_model(self.name).aliases.get(alias)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        return None if version is None else str(version)

    def set_alias(self, version: str, alias: str = CHAMPION) -> None:
        self.client.set_registered_model_alias(self.name, alias, version)

    def load(self, version: str) -> Registered:
        """Reads weights and JSON only, so nothing in the registry can run code here."""
        with tempfile.TemporaryDirectory() as scratch:
            root = mlflow.artifacts.download_artifacts(f"models:/{self.name}/{version}", dst_path=scratch)
            folder = Path(root, "data", "model")
            if json.loads((folder / pyfunc.CITY_FILE).read_bytes())["grid"] != self._description()["grid"]:
                raise NowcastError(f"Version {version} was trained on another grid; run `nowcast train`.")
            return Registered(version, load_model(folder))

    def champion(self) -> Registered | None:
        version = self.aliased()
        return self.load(version) if version else None

    def _description(self) -> dict[str, object]:
        return self.city.model_dump(mode="json", include={"name", "timezone", "country", "grid"})

    def _experiment(self) -> str:
        if experiment := self.client.get_experiment_by_name(self.name):
            return str(experiment.experiment_id)
        # A server chooses where artifacts go; a local database would put them in the working directory.
        location = (home() / "mlartifacts").as_uri() if self._uri.startswith("sqlite:") else None
        return self.client.create_experiment(self.name, location)
