"""A local Prometheus and Alertmanager. Their settings are written as JSON, which is also YAML."""

import json
import os
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import yaml

from nowcast.city.file import City
from nowcast.city.servers import check_url
from nowcast.cli.ports import LOOPBACK
from nowcast.cli.shipped import DEPLOY
from nowcast.cli.stack.probes import answers
from nowcast.cli.stack.supervisor import Program
from nowcast.errors import NowcastError
from nowcast.monitoring import DEFAULT_PORTS


def find_alertmanager() -> str | None:
    return shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")


def webhook_of(city: City) -> str | None:
    url = city.servers.webhook or os.environ.get("NOWCAST_ALERT_WEBHOOK")
    try:
        return check_url(url) if url else None
    except ValueError as error:
        raise NowcastError(f"NOWCAST_ALERT_WEBHOOK: {error}.") from None


def write_prometheus_settings(city: City, folder: Path) -> Path:
    ports = city.servers.ports
    interval = "2s" if city.simulated else "15s"  # simulated hours pass in seconds
    jobs = [
        {
            "job_name": f"nowcast-{service}",
            "static_configs": [
                {
                    "targets": [f"{LOOPBACK}:{getattr(ports, f'{service}_metrics')}"],
                    "labels": {"city": city.name},
                }
            ],
        }
        for service in DEFAULT_PORTS
    ]
    alertmanager = urlsplit(city.servers.alertmanager or f"http://{LOOPBACK}:{ports.alertmanager}")
    receiver: dict[str, Any] = {
        "scheme": alertmanager.scheme,
        "path_prefix": alertmanager.path,
        "static_configs": [{"targets": [alertmanager.netloc.rpartition("@")[2]]}],
    }
    if alertmanager.username:
        login = {"username": alertmanager.username, "password": alertmanager.password or ""}
        receiver["basic_auth"] = {key: unquote(value) for key, value in login.items()}
    settings = {
        "global": {"scrape_interval": interval, "evaluation_interval": interval},
        "rule_files": ["alerts.yml"],
        "scrape_configs": jobs,
        "alerting": {"alertmanagers": [receiver]},
    }
    path = _write(folder / "prometheus.yml", settings)
    shutil.copyfile(DEPLOY / "alerts.yml", folder / "alerts.yml")
    return path


def prometheus_program(port: int, settings: Path) -> Program:
    command = [
        "prometheus",
        f"--config.file={settings}",
        f"--storage.tsdb.path={settings.parent / 'data'}",
        "--storage.tsdb.retention.time=90d",
        *_listening_on(port),
    ]
    return Program("prometheus", command, answers(port, "/-/ready"))


def alertmanager_program(city: City, folder: Path) -> Program:
    settings = yaml.safe_load((DEPLOY / "alertmanager.yml").read_bytes())
    webhook = webhook_of(city)
    settings["receivers"][0]["webhook_configs"] = [{"url": webhook}] if webhook else []
    port = city.servers.ports.alertmanager
    command = [
        str(find_alertmanager()),
        f"--config.file={_write(folder / 'alertmanager.yml', settings)}",
        f"--storage.path={folder / 'data'}",
        "--cluster.listen-address=",  # otherwise it gossips on every interface
        *_listening_on(port),
    ]
    return Program("alertmanager", command, answers(port, "/-/ready"))


def _listening_on(port: int) -> list[str]:
    return [f"--web.listen-address={LOOPBACK}:{port}", f"--web.external-url=http://{LOOPBACK}:{port}"]


def _write(path: Path, settings: object) -> Path:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.touch(0o600)  # a URL may hold a secret
    path.write_text(json.dumps(settings, indent=2), encoding="utf-8")
    return path
