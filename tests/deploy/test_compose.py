"""What can be checked of the Compose file without a container engine."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import typer

from nowcast.cli.main import app
from nowcast.cli.shipped import DEPLOY

SETTINGS = {
    "NOWCAST_CITY": "town",
    "NOWCAST_CITY_FOLDER": "/srv/town",
    "NOWCAST_ALERT_WEBHOOK": "https://alerts.example/hook",
    "POSTGRES_PASSWORD": "one",
    "AIRFLOW_PASSWORD": "two",
    "AIRFLOW_SECRET": "three",
    "GRAFANA_PASSWORD": "four",
    "NOWCAST_TOKEN": "five",
}


def render(settings):
    if not (compose := shutil.which("docker-compose")):
        pytest.skip("needs docker-compose on PATH; conda-forge has it")
    command = [compose, "-f", DEPLOY / "compose.yml", "config", "--format", "json"]
    return subprocess.run(command, capture_output=True, text=True, env={"PATH": os.defpath} | settings)


@pytest.fixture(scope="module")
def project():
    done = render(SETTINGS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", SETTINGS)
def test_no_password_or_setting_has_a_default(name):
    done = render({key: value for key, value in SETTINGS.items() if key != name})
    assert done.returncode
    assert name in done.stderr


def test_ports_are_on_loopback_and_mounted_files_exist(project):
    services = project["services"].values()
    assert {port["host_ip"] for one in services for port in one.get("ports", [])} == {"127.0.0.1"}
    sources = {mount["source"] for one in services for mount in one["volumes"] if mount["type"] == "bind"}
    assert [source for source in sources if not Path(source).exists()] == ["/srv/town"]


def test_the_services_commands_parse(project):
    verbs = typer.main.get_command(app).commands
    for name in ("aggregator", "assembler", "worker", "web"):
        program, verb, *options = project["services"][name]["command"]
        assert program == "nowcast"
        assert verbs[verb].make_context(verb, options).params["metrics_port"] == 9460, shlex.join(options)


def test_prometheus_accepts_its_settings(project):
    Path("prometheus.yml").write_text(project["configs"]["prometheus"]["content"])
    shutil.copy(DEPLOY / "alerts.yml", ".")
    subprocess.run(["promtool", "check", "config", "prometheus.yml"], check=True)
