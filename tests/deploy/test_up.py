"""`up --demo` with every real server. Starting it is slow, so one test walks through an operator's day."""

import json
import math
import re
from pathlib import Path

import httpx
import mlflow

from nowcast.cli.ports import LOOPBACK
from nowcast.cli.shipped import DEPLOY
from nowcast.demo.live import DEMO_SETTINGS
from nowcast.lifecycle.registry import Registry
from tests.support.http import PATIENT
from tests.support.processes import is_alive
from tests.support.stack import Stack, Webhook, write_stack_city

QUICK = DEMO_SETTINGS.replace("ca-lstm", "ca-lightgbm:updates=100")


def test_the_stack_runs_unattended(home):
    with Webhook() as webhook:
        city = write_stack_city(12, 16, servers=f'webhook = "{webhook.url}"', more=QUICK, districts=True)
        with Stack(city, "--demo", "--seconds-per-hour", 2) as stack:
            check_addresses(stack)
            stack.wait_for(lambda: stack.value("nowcast_model_version") == 1)  # trained by the scheduler
            add_a_challenger(stack)
            check_dashboards_and_rules(stack)
            check_a_corrupt_champion_alerts(stack, webhook)
            check_killed_programs_come_back(stack)
            processes, last = stack.processes(), stack.sample("nowcast_forecast_hour_timestamp_seconds")
            assert stack.stop() == 0
            assert [one for one in processes if is_alive(one.pid)] == []

        with Stack(city, "--demo", "--seconds-per-hour", 1) as stack:
            stack.wait_for(lambda: stack.value("nowcast_forecast_hour_timestamp_seconds") > last + 3 * 3600)
            assert stack.sample("nowcast_model_version") >= 1
            assert stack.value("max_over_time(nowcast_model_refused[1h]) > 0") == 1  # Prometheus remembers
            assert stack.missing_forecast_hours() == []
    password = json.loads((home / "airflow" / "passwords.json").read_text())["admin"]
    for log in home.glob("logs/*"):
        assert password not in log.read_text()
        assert webhook.url not in log.read_text()


def check_addresses(stack):
    addresses, ports = map(set, zip(*stack.listeners(), strict=True))
    assert addresses == {LOOPBACK}
    assert ports >= set(stack.ports.model_dump().values())
    web, registry, airflow, *others = re.findall(r"http://\S+", stack.printed())
    with httpx.Client(follow_redirects=True, **PATIENT) as client:
        assert [client.get(url).status_code for url in (web, registry, airflow, *others)] == [200] * 5
        assert client.get(f"{airflow}/api/v2/dags").status_code == 401
        login = json.loads((stack.home / "airflow" / "passwords.json").read_text())
        answer = client.post(f"{airflow}/auth/token", json={"username": "admin", "password": login["admin"]})
        assert answer.status_code == 201


def add_a_challenger(stack):
    """Straight on the database, as a command in another shell does."""
    registry = Registry(stack.city)
    registry.set_alias(registry.register(registry.champion().model), "challenger")


def check_dashboards_and_rules(stack):
    boards = [json.loads(path.read_text()) for path in (DEPLOY / "grafana" / "dashboards").iterdir()]
    empty = {
        target["expr"].replace("$city", stack.city.name).replace("$__rate_interval", "1m")
        for board in boards
        for panel in board["panels"]
        for target in panel["targets"]
    }

    def all_have_numbers():
        for expression in list(empty):
            values = [value for series in stack.query(expression, 60) for _, value in series["values"]]
            if any(math.isfinite(float(value)) for value in values):
                empty.remove(expression)
        return not empty

    try:
        stack.wait_for(all_have_numbers)
    finally:
        assert empty == set()
    assert stack.get("prometheus", "/api/v1/label/city/values").json()["data"] == [stack.city.name]

    groups = stack.get("prometheus", "/api/v1/rules").json()["data"]["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    used = {name for rule in rules for name in re.findall(r"\b(?:nowcast|process)_\w+", rule["query"])}
    assert used <= set(stack.get("prometheus", "/api/v1/label/__name__/values").json()["data"])
    assert {rule["labels"]["severity"] for rule in rules if rule["state"] == "firing"} <= {"info"}


def check_a_corrupt_champion_alerts(stack, webhook):
    registry = Registry(stack.city)
    corrupt = registry.register(registry.champion().model)
    folder = registry.client.get_model_version(registry.name, corrupt).source.removeprefix("file://")
    for weights in Path(folder).rglob("*.safetensors"):
        weights.write_bytes(b"not weights")
    server = mlflow.MlflowClient(f"http://{LOOPBACK}:{stack.ports.mlflow}")
    server.set_registered_model_alias(registry.name, "champion", corrupt)
    (alert, *_) = stack.wait_for(lambda: webhook.named("NowcastModelRefused"))
    assert (alert["status"], alert["labels"]["city"]) == ("firing", stack.city.name)
    assert stack.sample("nowcast_model_version") not in (0, int(corrupt))
    server.set_registered_model_alias(registry.name, "champion", "1")


def check_killed_programs_come_back(stack):
    issued = stack.sample("nowcast_forecast_hour_timestamp_seconds")
    killed = "worker", "mlflow"
    for name in killed:
        stack.program(name).kill()
    stack.wait_for(lambda: all(f"{name} stopped and was started" in stack.printed() for name in killed))
    stack.wait_for(lambda: stack.value('changes(process_start_time_seconds{job="nowcast-worker"}[10m])') == 1)
    stack.wait_for(lambda: stack.value("nowcast_registry_up - nowcast_model_refused") == 1)
    stack.wait_for(lambda: stack.value("nowcast_forecast_hour_timestamp_seconds") > issued)
    assert stack.printed().count("was started again") == 2
