import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import httpx

from tests.support.http import PATIENT
from tests.support.manual import ROOT, commands
from tests.support.processes import NOWCAST, PATIENCE_SECONDS, nowcast, wait_for


def run_in_a_clone(*args):
    """`./run`, as it is once its packages are installed. They are this test's own."""
    for name in ("run", "pyproject.toml", "requirements.txt"):
        shutil.copy(ROOT / name, name)
    Path(".venv/bin").mkdir(parents=True)
    Path(".venv/bin/nowcast").symlink_to(NOWCAST)
    subprocess.run("cat pyproject.toml requirements.txt | cksum >.venv/installed", shell=True, check=True)
    return subprocess.check_output(["./run", *map(str, args)], text=True)


def test_the_readmes_demo_trains_serves_its_map_and_runs_again(processes):
    demo, test = commands(ROOT / "README.md", "sh")
    assert test == ["test"]  # which is running
    with socket.create_server(("127.0.0.1", 0)) as taken:
        lines = run_in_a_clone(*demo, "--hours", 3, "--port", taken.getsockname()[1]).splitlines()
    assert any("Serving version 1" in line for line in lines)
    assert sum("simulated" in line and "MAE" in line for line in lines) == 3

    again = processes.start("demo", "--port", 0)
    wait_for(lambda: "MAE" in again.log.read_text())
    with httpx.Client(base_url=re.search(r"http://\S+", again.log.read_text())[0], **PATIENT) as client:
        status, (hour, _) = (
            client.get("api/status").json(),
            client.get("api/forecasts/latest").json()["hours"],
        )
        assert "<canvas" in client.get("").text
    assert not status["stale"]
    assert (hour["model_version"], hour["flags"]) == ("1", ["simulated"])
    assert "already running" in nowcast("demo", ok=False).stderr
    again.send_signal(signal.SIGINT)
    again.wait(PATIENCE_SECONDS)
    assert "Traceback" not in again.log.read_text()
