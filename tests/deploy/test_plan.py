"""What `up` decides and refuses before it starts anything."""

import json
import socket
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

from nowcast.cli.ports import LOOPBACK
from nowcast.cli.stack.plan import Plan
from nowcast.errors import NowcastError
from tests.support.cities import write_city
from tests.support.processes import nowcast
from tests.support.stack import write_stack_city

CITY = Path("city.toml")


def test_a_taken_port_is_named_with_its_key():
    port = write_stack_city().servers.ports.mlflow
    with socket.create_server((LOOPBACK, port)):
        (line,) = nowcast("up", ok=False).stderr.splitlines()
    assert f"Port {port}" in line
    assert "servers.ports.mlflow" in line


def test_a_second_copy_is_refused(home):
    write_stack_city()
    home.mkdir(exist_ok=True)
    with FileLock(home / "up.lock"):
        assert "already running" in nowcast("up", ok=False).stderr


def test_missing_programs_are_installed_by_one_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    packages = "default-jre-headless maven prometheus prometheus-alertmanager"
    with pytest.raises(NowcastError, match=f"sudo apt-get install {packages}$"):
        Plan(write_stack_city(), CITY).check()


def test_a_real_city_is_never_fed_simulated_records():
    with pytest.raises(NowcastError, match="not a simulated city"):
        Plan(write_city('kind = "presence"'), CITY, demo_pace=1).check()


def test_named_servers_replace_local_ones(home, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "postgresql://somebody-elses")
    named = """
        mlflow = "https://mlflow.example"
        airflow = "https://airflow.example"
        alertmanager = "https://me:hunter%402@alerts.example/am"
    """
    city = write_stack_city(servers=named, more='[kafka]\nbootstrap = "127.0.0.1:9092"')
    plan = Plan(city, CITY)
    with socket.create_server((LOOPBACK, city.servers.ports.mlflow)):
        plan.check()
    assert [program.name for program in plan.servers()] == ["prometheus"]
    assert [program.name for program in plan.services()] == ["aggregator", "assembler", "worker", "web"]
    assert plan.environment()["MLFLOW_TRACKING_URI"] == "https://mlflow.example"
    assert "somebody-elses" not in str(plan.environment())
    assert "hunter" not in repr(city)
    settings = home / "prometheus" / "prometheus.yml"
    subprocess.run(["promtool", "check", "config", settings], check=True)
    (receiver,) = json.loads(settings.read_text())["alerting"]["alertmanagers"]
    assert receiver["static_configs"] == [{"targets": ["alerts.example"]}]
    assert (receiver["path_prefix"], receiver["basic_auth"]["password"]) == ("/am", "hunter@2")


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ('[servers]\nwebhook = "hooks.example/hunter2"', "servers.webhook: .*https://"),
        ("[servers.ports]\nweb = 8080", "web and airflow both have port 8080"),
    ],
)
def test_bad_settings_are_explained(section, complaint):
    with pytest.raises(NowcastError, match=complaint) as refusal:
        write_city(more=section)
    assert "hunter2" not in str(refusal.value)
