import json
import logging

import httpx
import pytest
import structlog
from prometheus_client import Counter

from nowcast import monitoring
from nowcast.cli.ports import LOOPBACK, free_port
from nowcast.errors import NowcastError
from nowcast.logs import start_logs
from nowcast.monitoring import Monitor
from tests.support.http import PATIENT


def test_health_follows_the_loop_and_readiness_its_problems():
    now = [0.0]
    monitor = Monitor("worker", lambda: now[0])
    Counter("nowcast_things", "Things.", registry=monitor.registry).inc(3)
    with httpx.Client(base_url=f"http://{LOOPBACK}:{monitor.serve(LOOPBACK, 0)}", **PATIENT) as client:

        def states():
            return client.get("/healthz").status_code, client.get("/readyz").status_code

        assert states() == (200, 503)
        monitor.beat()
        assert states() == (200, 200)
        assert {"nowcast_things_total 3.0", "nowcast_service_ready 1.0"} <= set(
            client.get("/metrics").text.splitlines()
        )
        monitor.problem("store", "s3://me:hunter2@bucket is away")
        assert client.get("/readyz").text == "store: s3://***@bucket is away\n"
        monitor.problem("store", None)
        now[0] = 301
        assert states() == (503, 503)
        assert client.get("/").status_code == 404


def test_a_second_copy_takes_a_free_port_unless_one_was_named(monkeypatch):
    usual = free_port()
    monkeypatch.setitem(monitoring.DEFAULT_PORTS, "aggregator", usual)
    assert Monitor("aggregator").serve(LOOPBACK) == usual
    assert Monitor("aggregator").serve(LOOPBACK) != usual
    with pytest.raises(NowcastError, match=f"{usual}.*--metrics-port"):
        Monitor("aggregator").serve(LOOPBACK, usual)


def test_no_free_port_is_given_twice():
    assert len({free_port() for _ in range(300)}) == 300


def test_logs_are_json_lines_without_secrets(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    start_logs(service="worker")
    try:
        log = structlog.get_logger()
        log.info("connecting", uri="postgresql://me:hunter2@db/x", settings={"sasl_password": "hunter2"}, n=2)
        logging.getLogger("kafka").warning("bad config {'sasl_plain_password': '%s', 'port': 1}", "hunter2 x")
        try:
            raise OSError("GET https://hooks.example/in?token=hunter2&x=1 failed")
        except OSError:
            log.exception("failed")
    finally:
        structlog.reset_defaults()
        logging.captureWarnings(False)
    output = capsys.readouterr().err
    assert "hunter2" not in output
    ours, library, failure = map(json.loads, output.splitlines())
    assert (ours["service"], ours["uri"], ours["n"]) == ("worker", "postgresql://***@db/x", 2)
    assert (library["logger"], library["level"]) == ("kafka", "warning")
    assert "token=***&x=1 failed" in failure["exception"]
