import re
import signal
import socket

import httpx

from tests.support.processes import nowcast, wait_for


def test_the_demo_trains_serves_its_map_and_runs_again(processes):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        lines = nowcast("demo", "--hours", 3, "--port", taken.getsockname()[1]).stdout.splitlines()
    assert any("Serving version 1" in line for line in lines)
    assert sum("simulated" in line and "MAE" in line for line in lines) == 3

    again = processes.start("demo", "--port", 0)
    wait_for(lambda: "MAE" in again.log.read_text())
    with httpx.Client(base_url=re.search(r"http://\S+", again.log.read_text())[0], trust_env=False) as client:
        status, (hour, _) = (
            client.get("api/status").json(),
            client.get("api/forecasts/latest").json()["hours"],
        )
        assert "<canvas" in client.get("").text
    assert not status["stale"]
    assert (hour["model_version"], hour["flags"]) == ("1", ["simulated"])
    assert "already running" in nowcast("demo", ok=False).stderr
    again.send_signal(signal.SIGINT)
    again.wait(30)
    assert "Traceback" not in again.log.read_text()
