"""Which programs a city needs on this machine, and how they find each other."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from nowcast.city.file import City
from nowcast.cli.broker import broker_command
from nowcast.cli.ports import LOOPBACK, require_free
from nowcast.cli.stack.airflow import airflow_programs, prepare_airflow
from nowcast.cli.stack.probes import answers, listens
from nowcast.cli.stack.prometheus import (
    alertmanager_program,
    find_alertmanager,
    prometheus_program,
    webhook_of,
    write_prometheus_settings,
)
from nowcast.cli.stack.supervisor import PYTHON, Program
from nowcast.demo.live import LiveCity, require_simulated
from nowcast.errors import NowcastError
from nowcast.home import downloads, home
from nowcast.lifecycle.location import local_artifacts_uri, local_uri, named_uri


class Plan:
    def __init__(self, city: City, city_file: Path, demo_pace: float | None = None) -> None:
        """With `demo_pace`, in seconds per hour, the stack is fed its simulated city."""
        self._demo_pace = demo_pace
        self.city, self.city_file, self.home = city, city_file.absolute(), home()
        servers = city.servers
        self.ports: dict[str, int] = servers.ports.model_dump()
        named = {
            "web": None,
            "mlflow": named_uri(city),
            "airflow": servers.airflow,
            "prometheus": servers.prometheus,
            "alertmanager": servers.alertmanager,
            "kafka": city.kafka.bootstrap
            if "bootstrap" in city.kafka.model_fields_set
            else os.environ.get("NOWCAST_KAFKA_BOOTSTRAP"),
        }
        self.existing = {name for name, address in named.items() if address}
        self.addresses = {
            name: address or f"{'' if name == 'kafka' else 'http://'}{LOOPBACK}:{self.ports[name]}"
            for name, address in named.items()
        }

    def check(self) -> None:
        """Refuse now what would fail after a minute of starting."""
        if self._demo_pace:
            require_simulated(self.city)
        webhook_of(self.city)
        has_jars = any(downloads().glob("kafka-*/kafka_*.jar"))
        needs = [
            ("kafka", "default-jre-headless", shutil.which("java")),
            ("kafka", "maven", has_jars or shutil.which("mvn")),
            ("prometheus", "prometheus", shutil.which("prometheus")),
            ("alertmanager", "prometheus-alertmanager", find_alertmanager()),
        ]
        if missing := [package for server, package, found in needs if self.runs(server) and not found]:
            raise NowcastError(
                f"Programs are missing; install them with: sudo apt-get install {' '.join(missing)}"
            )
        for name, port in self.ports.items():
            if self.runs(name):
                require_free(port, name, f"set servers.ports.{name} in {self.city_file}")

    def runs(self, name: str) -> bool:
        return name not in self.existing

    def environment(self) -> dict[str, str]:
        # Settings meant for the user's own Airflow would lead this one to its database.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("AIRFLOW")}
        unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        return inherited | {
            "NOWCAST_HOME": str(self.home),
            "NOWCAST_CITIES": str(self.city_file),
            "NOWCAST_KAFKA_BOOTSTRAP": self.addresses["kafka"],
            "MLFLOW_TRACKING_URI": self.addresses["mlflow"],
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "PYTHONUNBUFFERED": "1",
            "no_proxy": f"{unproxied},{LOOPBACK}" if unproxied else LOOPBACK,
        }

    def servers(self) -> list[Program]:
        """What the services need before they start."""
        settings = write_prometheus_settings(self.city, self.home / "prometheus")  # a named one can copy them
        makers: dict[str, Callable[[], Program]] = {
            "kafka": self._kafka,
            "mlflow": self._mlflow,
            "prometheus": lambda: prometheus_program(self.ports["prometheus"], settings),
            "alertmanager": lambda: alertmanager_program(self.city, self.home / "alertmanager"),
        }
        return [make() for name, make in makers.items() if self.runs(name)]

    def prepare(self) -> None:
        """The slow steps of a first start, to be taken while the servers come up."""
        if self.runs("airflow"):
            prepare_airflow(self.home / "airflow", self.ports["airflow"], self.environment())
        if self._demo_pace:
            LiveCity(self.city)  # the services start with its history in the store

    def services(self) -> list[Program]:
        feeder = Program("simulator", self._command("simulate", f"--seconds-per-hour={self._demo_pace}"))
        airflow = airflow_programs(self.home / "airflow", self.ports["airflow"])
        return [
            self._service("aggregator", "aggregate"),
            self._service("assembler", "assemble"),
            self._service("worker", "worker"),
            self._service("web", "serve", "--no-preview", "--port", str(self.ports["web"])),
            *(airflow if self.runs("airflow") else []),
            *([feeder] if self._demo_pace else []),
        ]

    def _command(self, verb: str, *options: str) -> list[str]:
        return [*PYTHON, "nowcast", verb, "-c", str(self.city_file), *options]

    def _service(self, name: str, verb: str, *options: str) -> Program:
        port = self.ports[f"{name}_metrics"]
        command = self._command(verb, *options, "--metrics-port", str(port))
        return Program(name, command, answers(port, "/readyz"))

    def _kafka(self) -> Program:
        port = self.ports["kafka"]
        return Program("kafka", broker_command(self.home / "kafka", port), listens(port))

    def _mlflow(self) -> Program:
        """On the database and files that commands use without it, so that both see one registry."""
        command = [
            *PYTHON,
            "mlflow",
            "server",
            f"--backend-store-uri={local_uri()}",
            f"--default-artifact-root={local_artifacts_uri()}",
            "--no-serve-artifacts",
            f"--host={LOOPBACK}",
            f"--port={self.ports['mlflow']}",
            "--workers=1",
            "--uvicorn-opts=--no-access-log",
        ]
        env = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}  # its idle job runners would take 1.5 GB
        return Program("mlflow", command, answers(self.ports["mlflow"], "/health"), env)
