"""The worker as a process, between real Kafka and a real MLflow server."""

import json
import os
import signal
import sys
from datetime import datetime

import mlflow

from nowcast.cli.ports import free_port
from nowcast.feed.messages import encode_frame
from nowcast.hours import hour_of
from streams.clients import Broker
from tests.support.http import get, scrape
from tests.support.processes import wait_for


def test_no_hour_is_lost_to_an_alias_move_a_registry_outage_and_a_kill(town, broker, processes, home):
    town.configure(broker.section)
    town.train("seasonal")
    town.train("persistence")
    registry_port, port = free_port(), free_port()
    registry = f"http://127.0.0.1:{registry_port}"
    server = processes.start(
        *("-m", "mlflow", "server", "--host", "127.0.0.1", "--port", registry_port),
        *("--backend-store-uri", town.registry.uri, "--workers", 1, "--no-serve-artifacts"),
        *("--default-artifact-root", (home / "mlartifacts").as_uri()),
        program=sys.executable,
        env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
    )
    town.configure(f'[servers]\nmlflow = "{registry}"')
    producer, first = Broker(town.city).producer(), town.now
    earlier = len(broker.read("nowcast.simulated.forecasts"))

    def close_hours(count):
        town.pass_hours(count)
        for frame in town.frames.span(range(town.now - count, town.now)):
            producer.send("frames", encode_frame(town.city, frame))
        producer.confirm()

    def versions():
        messages = [json.loads(one.value) for one in broker.read("nowcast.simulated.forecasts")[earlier:]]
        return {
            hour_of(datetime.fromisoformat(one["time"])) - first: one["model_version"]
            for one in messages
            if one["horizon"] == 1
        }

    wait_for(lambda: get(registry_port, "/health"))
    producer.send("frames", b"[]")
    close_hours(1)
    worker = processes.start("worker", "--metrics-port", port)
    wait_for(lambda: scrape(port)["forecasts_total"] == 1)

    mlflow.MlflowClient(registry, registry).set_registered_model_alias("nowcast-simulated", "champion", "2")
    wait_for(lambda: scrape(port)["model_version"] == 2)

    os.killpg(server.pid, signal.SIGKILL)
    wait_for(lambda: scrape(port)["registry_up"] == 0)
    close_hours(60)
    wait_for(lambda: scrape(port)["forecasts_total"] > 1)
    worker.kill()
    worker.wait()
    worker = processes.start("worker", "--metrics-port", port)
    wait_for(lambda: get(port, "/readyz") and town.frames.store.forecasts.read(town.now))

    assert versions() == {1: "1"} | dict.fromkeys(range(2, 62), "2")
    assert len(town.frames.store.forecasts.read(town.now).value) == 24
    worker.terminate()
    assert worker.wait() == 0
