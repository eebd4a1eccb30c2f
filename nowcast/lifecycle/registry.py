"""A city's registered model in MLflow."""

import json
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock
from mlflow.entities import Metric, Param
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from sqlalchemy.exc import SQLAlchemyError

from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.frames.derive import Frames
from nowcast.home import home
from nowcast.hours import hour_of, time_of
from nowcast.lifecycle.ledger import Standing
from nowcast.lifecycle.location import (
    RegistryError,
    local_artifacts_uri,
    local_uri,
    named_uri,
    registered_name,
)
from nowcast.lifecycle.package import basis_of, misfit, pack, unpack, verify
from nowcast.logs import hide_secrets
from nowcast.models.model import Model

CHAMPION, CHALLENGER = "champion", "challenger"
# Tags of the registered model. A champion other than the gate's own choice is a person's: that is the pin.
GATES_CHOICE, VERDICT = "gate_champion", "gate_verdict"


@dataclass(frozen=True)
class Registered:
    version: str
    model: Model


@dataclass(frozen=True)
class Version:
    number: str
    run_id: str
    tags: Mapping[str, str]

    @property
    def family(self) -> str | None:
        return self.tags.get("family")

    @property
    def end(self) -> int | None:
        """The first hour that it has not seen. A version that was registered by hand has no tags."""
        return hour_of(datetime.fromisoformat(self.tags["data_end"])) if "data_end" in self.tags else None


class Registry:
    def __init__(self, city: City) -> None:
        self.city, self.name = city, registered_name(city)
        self.uri = named_uri(city) or local_uri()
        # MLflow makes a named database's tables on first use, and two processes at once corrupt them.
        with self._asking(), FileLock(home() / "mlflow.lock"):
            self.client = mlflow.MlflowClient(self.uri, self.uri)

    @cached_property
    def frames(self) -> Frames:
        return Frames(self.city)

    def register(
        self,
        model: Model,
        tags: Mapping[str, str] = {},
        metrics: Mapping[str, float] = {},
        extras: Path | None = None,
    ) -> str:
        """Log the model, with the files in `extras`, as a new version, and return its number."""
        card = model.card
        facts = {
            "family": card.name,
            "data_start": time_of(card.start).isoformat(),
            "data_end": time_of(card.end).isoformat(),
            "simulated": str(self.city.simulated).lower(),
        }
        settings = (
            card.settings | facts | {"validation_hours": card.validation_hours, "warm_start": card.warm_start}
        )
        scores = {f"validation_{name}": score for name, score in card.validation.items()}
        tags = {
            **facts,
            **{name: repr(float(score)) for name, score in scores.items()},
            "basis": json.dumps(basis_of(self.frames)),
            **tags,
        }
        with tempfile.TemporaryDirectory() as scratch, self._asking():
            self._save(model, Path(scratch))
            run = self.client.create_run(self._experiment(), run_name=card.name).info
            self.client.log_batch(
                run.run_id,
                [Metric(name, score, run.start_time, 0) for name, score in {**scores, **metrics}.items()],
                [Param(name, str(value)) for name, value in settings.items()],
            )
            self.client.log_artifacts(run.run_id, f"{scratch}/pyfunc", "model")
            if extras:
                self.client.log_artifacts(run.run_id, str(extras))
            self.client.set_terminated(run.run_id)
            self._create()
            # Last, and with its tags in one step: a version that exists is complete.
            source = f"{run.artifact_uri}/model"
            return str(self.client.create_model_version(self.name, source, run.run_id, dict(tags)).version)

    def exists(self) -> bool:
        return self._entry() is not None

    def aliases(self) -> dict[str, str]:
        entry = self._entry()
        return _aliases(entry) if entry else {}

    def aliased(self, alias: str = CHAMPION) -> str | None:
        """The version that `alias` points at."""
        return self.aliases().get(alias)

    def standing(self) -> Standing:
        entry = self._entry()
        if entry is None:
            return Standing()
        aliases = _aliases(entry)
        champion, challenger = aliases.get(CHAMPION), aliases.get(CHALLENGER)
        return Standing(
            champion=champion,
            challenger=None if challenger == champion else challenger,
            pinned=champion not in (None, entry.tags.get(GATES_CHOICE)),
            verdict=entry.tags.get(VERDICT),
        )

    def set_alias(self, version: str, alias: str = CHAMPION) -> None:
        with self._asking():
            self.client.set_registered_model_alias(self.name, alias, version)

    def drop_alias(self, alias: str) -> None:
        with self._asking():
            self.client.delete_registered_model_alias(self.name, alias)

    def note(self, key: str) -> str | None:
        """A tag of the registered model."""
        entry = self._entry()
        return entry.tags.get(key) if entry else None

    def set_note(self, key: str, value: str) -> None:
        self._create()
        with self._asking():
            self.client.set_registered_model_tag(self.name, key, value)

    def tag(self, version: str, **tags: str) -> None:
        with self._asking():
            for key, value in tags.items():
                self.client.set_model_version_tag(self.name, version, key, value)

    def version(self, number: str) -> Version:
        try:
            with self._asking():
                return _version(self.client.get_model_version(self.name, number))
        except RegistryError as error:
            if error.code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
        known = ", ".join(f"{one.number} ({one.family})" for one in self.versions(10))
        fix = f"the newest are {known}" if known else "run `nowcast train` first"
        raise NowcastError(f"{self.name} has no version {number}; {fix}.")

    def versions(self, limit: int | None = None) -> list[Version]:
        """The newest first."""
        found: list[Version] = []
        token = None
        with self._asking():
            while True:
                page = self.client.search_model_versions(
                    f"name = '{self.name}'", limit or 1000, ["version_number DESC"], token
                )
                found, token = [*found, *map(_version, page)], page.token
                if limit or not token:
                    return found

    def delete(self, version: Version) -> None:
        """The version, with its run and files unless another version shares them."""
        with self._asking():
            sharing = self.client.search_model_versions(f"run_id = '{version.run_id}'")
            self.client.delete_model_version(self.name, version.number)
            if version.run_id and len(sharing) == 1:
                files = self.client.get_run(version.run_id).info.artifact_uri
                get_artifact_repository(files, self.uri).delete_artifacts()
                self.client.delete_run(version.run_id)

    @contextmanager
    def fetched(self, version: str) -> Iterator[Path]:
        """The version's package, in a folder that lasts as long as the block."""
        with tempfile.TemporaryDirectory() as scratch:
            with self._asking(f"The files of version {version} cannot be fetched from"):
                source = self.client.get_model_version_download_uri(self.name, version)
                root = mlflow.artifacts.download_artifacts(source, dst_path=scratch, tracking_uri=self.uri)
            yield Path(root, "data", "model")

    def load(self, version: str) -> Registered:
        with self.fetched(version) as folder:
            return Registered(version, unpack(version, self.frames, folder))

    def verify(self, version: str) -> None:
        """Refuse a version whose files are damaged or do not fit, without the cost of loading it."""
        with self.fetched(version) as folder:
            verify(version, self.frames, folder)

    def data_end(self, version: str) -> int:
        return self.version(version).end or self.load(version).model.card.end

    def misfit(self, version: str) -> str | None:
        """Why the version cannot serve today's frames, as far as its tags tell."""
        basis = self.version(version).tags.get("basis")
        return misfit(version, json.loads(basis), self.frames) if basis else None

    def champion(self) -> Registered | None:
        version = self.aliased()
        return self.load(version) if version else None

    def _save(self, model: Model, scratch: Path) -> None:
        from nowcast.lifecycle import pyfunc

        pack(model, self.frames, scratch / "model")
        with warnings.catch_warnings():
            # An example would be days of frames, copied into every version.
            warnings.filterwarnings("ignore", ".*input example")
            mlflow.pyfunc.save_model(
                str(scratch / "pyfunc"),
                loader_module=pyfunc.__name__,
                data_path=str(scratch / "model"),
                signature=pyfunc.SIGNATURE,
                pip_requirements=[f"nowcast=={installed_version('nowcast')}"],
            )

    def _entry(self) -> Any:
        with self._asking(unless="RESOURCE_DOES_NOT_EXIST"):
            return self.client.get_registered_model(self.name)
        return None

    def _create(self) -> None:
        if not self.exists():
            with self._asking(unless="RESOURCE_ALREADY_EXISTS"):
                self.client.create_registered_model(self.name)

    def _experiment(self) -> str:
        if not self.client.get_experiment_by_name(self.name):
            # A server chooses where artifacts go; a local database would put them in the working directory.
            location = local_artifacts_uri() if self.uri.startswith("sqlite:") else None
            with self._asking(unless="RESOURCE_ALREADY_EXISTS"):  # another task was quicker
                self.client.create_experiment(self.name, location)
        experiment: Any = self.client.get_experiment_by_name(self.name)
        return str(experiment.experiment_id)

    @contextmanager
    def _asking(self, what: str = "A request failed at", unless: str | None = None) -> Iterator[None]:
        try:
            yield
        except (MlflowException, SQLAlchemyError, OSError) as error:
            code = getattr(error, "error_code", None)
            if code and code == unless:
                return
            cause = str(error).partition("\n")[0][:200]
            if "Max retries exceeded" in str(error):
                cause = "no answer"
            message = f"{what} MLflow, {self.uri} ({cause}); check the server and MLFLOW_TRACKING_URI."
            raise RegistryError(hide_secrets(message), code) from None


def _aliases(entry: Any) -> dict[str, str]:
    return {alias: str(number) for alias, number in entry.aliases.items()}


def _version(entry: ModelVersion) -> Version:
    return Version(str(entry.version), entry.run_id or "", entry.tags)
