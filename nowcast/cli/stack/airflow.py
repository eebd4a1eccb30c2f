"""A local Airflow: SQLite, the local executor, and one user with a random password."""

import json
import os
import secrets
import subprocess
from base64 import urlsafe_b64encode
from collections.abc import Callable, Mapping
from configparser import ConfigParser
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from nowcast.cli.ports import LOOPBACK
from nowcast.cli.shipped import DAGS
from nowcast.cli.stack.probes import answers
from nowcast.cli.stack.supervisor import PYTHON, Program
from nowcast.errors import NowcastError

PASSWORD_FILE = "passwords.json"
_AIRFLOW = (*PYTHON, "airflow")
_BEHIND_FORECASTS = ("nice", "-n", "10")  # training must never hold up the worker


def airflow_programs(folder: Path, port: int) -> list[Program]:
    """Separate programs rather than `airflow standalone`, which serves logs on every interface."""
    env = {"AIRFLOW_HOME": str(folder)}

    def is_healthy(part: str) -> Callable[[], bool]:
        return answers(
            port, "/api/v2/monitor/health", lambda body: json.loads(body)[part]["status"] == "healthy"
        )

    scheduler = [*_BEHIND_FORECASTS, *_AIRFLOW, "scheduler", "--skip-serve-logs"]
    processor = [*_BEHIND_FORECASTS, *_AIRFLOW, "dag-processor"]
    return [
        Program("airflow", [*_AIRFLOW, "api-server"], is_healthy("metadatabase"), env),
        Program("airflow-scheduler", scheduler, is_healthy("scheduler"), env),
        Program("airflow-dag-processor", processor, is_healthy("dag_processor"), env),
        Program("airflow-pruner", [*_BEHIND_FORECASTS, *PYTHON, "nowcast", "prune-airflow"], env=env),
    ]


def prepare_airflow(folder: Path, port: int, env: Mapping[str, str]) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    _write_settings(folder, port)
    if not (passwords := folder / PASSWORD_FILE).exists():  # Airflow would log one that it made itself
        passwords.touch(0o600)
        passwords.write_text(json.dumps({"admin": secrets.token_urlsafe(16)}), encoding="utf-8")
    migrated = folder / f"migrated-to-{version('apache-airflow')}"
    if migrated.exists() and (folder / "airflow.db").exists():
        return
    log = folder / "migration.log"
    with log.open("wb") as output:
        done = subprocess.run(
            [*_AIRFLOW, "db", "migrate"],
            env={**env, "AIRFLOW_HOME": str(folder)},
            stdout=output,
            stderr=output,
        )
    if done.returncode:
        raise NowcastError(f"Airflow could not set up its database; see {log}, or delete {folder}.")
    migrated.touch()


def prune_airflow(folder: Path, before: datetime) -> None:
    """Delete older runs and their logs. No DAG can do it, as tasks have no access to the database."""
    for log in list(folder.glob("logs/**/*.log")):
        if log.exists() and log.stat().st_mtime < before.timestamp():
            log.unlink()
            with suppress(OSError):  # the folder has other logs
                os.removedirs(log.parent)
    clean = ["db", "clean", "--yes", "--skip-archive", f"--clean-before-timestamp={before.isoformat()}"]
    if subprocess.run([*_AIRFLOW, *clean], env=os.environ | {"AIRFLOW_HOME": str(folder)}).returncode:
        raise NowcastError("Airflow could not delete its old runs; see its message above.")


def _write_settings(folder: Path, port: int) -> None:
    """What the operator has changed in airflow.cfg stays, apart from its addresses and paths."""
    path = folder / "airflow.cfg"
    path.touch(0o600)
    settings = ConfigParser(interpolation=None)
    settings.read_dict(
        {
            "core": {
                "load_examples": False,
                "dags_are_paused_at_creation": False,
                "parallelism": 2,
                "hostname_callable": "socket.gethostname",
                "fernet_key": urlsafe_b64encode(secrets.token_bytes(32)).decode(),
            },
            "api": {"secret_key": secrets.token_hex(32)},
            "api_auth": {"jwt_secret": secrets.token_hex(64)},
            "dag_processor": {
                "parsing_processes": 1,
                "min_file_process_interval": 300,
                "print_stats_interval": 0,
            },
            "workers": {"execution_api_timeout": 30},  # a busy machine answers slowly
        }
    )
    settings.read(path, encoding="utf-8")
    settings.read_dict(
        {
            "core": {
                "dags_folder": str(DAGS).replace("%", "%%"),
                "simple_auth_manager_passwords_file": str(folder / PASSWORD_FILE).replace("%", "%%"),
            },
            "api": {"host": LOOPBACK, "port": port, "base_url": f"http://{LOOPBACK}:{port}"},
        }
    )
    with path.open("w", encoding="utf-8") as file:
        settings.write(file)
