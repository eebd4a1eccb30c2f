"""A local Apache Kafka, from its Maven artifacts."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from nowcast.cli.ports import LOOPBACK, free_port, require_free
from nowcast.cli.shipped import DEPLOY
from nowcast.errors import NowcastError
from nowcast.home import downloads, home

_CLUSTER_ID = "bm93Y2FzdC1sb2NhbC0wMQ"


def run_broker(port: int) -> None:
    require_free(port, "Kafka")
    command = broker_command(home() / "kafka", port)
    print(f"Starting Apache Kafka on {LOOPBACK}:{port}.", flush=True)
    os.execvp(command[0], command)  # become the broker, so that signals reach it


def broker_command(folder: Path, port: int, settings: Sequence[str] = ()) -> list[str]:
    """Prepare `folder`, and return the command that runs a broker in it.

    `settings` are more lines for its template, `deploy/kafka.properties`.
    """
    _require("java", "default-jre-headless")
    java = [
        "java",
        "-Xmx768m",
        "-XX:+UseSerialGC",
        "-Djava.net.preferIPv4Stack=true",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-cp",
        str(_jars() / "*"),
    ]
    folder.mkdir(parents=True, exist_ok=True)
    template = (DEPLOY / "kafka.properties").read_text(encoding="utf-8")
    escaped = json.dumps(str(folder / "data"))[1:-1]  # Java properties escape text as JSON does
    text = "\n".join([template, *settings]).format(port=port, controller_port=free_port(), folder=escaped)
    properties = folder / "server.properties"
    properties.write_text(text, encoding="utf-8")
    if not (folder / "data" / "meta.properties").exists():
        _call(
            [*java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", str(properties)],
            "Formatting",
        )
    return [*java, "kafka.Kafka", str(properties)]


def _jars() -> Path:
    pom = DEPLOY / "kafka.pom.xml"
    jars = downloads() / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    with FileLock(jars.with_suffix(".lock")):
        if not jars.exists():
            _require("mvn", "maven")
            print("Fetching Apache Kafka with Maven, once ...", file=sys.stderr)
            draft = jars.with_suffix(".part")
            draft.mkdir(exist_ok=True)
            copy = str(shutil.copy(pom, draft))
            _call(
                ["mvn", "-q", "-B", "-f", copy, "dependency:copy-dependencies", f"-DoutputDirectory={draft}"],
                "Fetching",
            )
            draft.rename(jars)
    return jars


def _require(program: str, package: str) -> None:
    if not shutil.which(program):
        raise NowcastError(f"{program} is not installed; install it with: sudo apt-get install {package}")


def _call(command: list[str], step: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise NowcastError(f"{step} Kafka failed: {' '.join((done.stdout + done.stderr).split())[:400]}")
