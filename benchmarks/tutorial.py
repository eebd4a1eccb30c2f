"""A new city, from an empty folder to a live forecast, by the commands of docs/your-city.md."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from benchmarks.figure import Figure, at_most
from nowcast.city.file import load_city
from tests.support.manual import ROOT, commands, write_the_tutorials_files
from tests.support.stack import Stack, free_ports_section


def run(options):
    _call(Path(sys.executable).with_name("uv"), "build", "--wheel", "--out-dir", "dist", ROOT)
    os.environ.pop("PYTHONPATH", None)
    os.environ["XDG_CACHE_HOME"] = str(Path("cache").absolute())  # so that pip and `up` download anew
    began = last = time.perf_counter()
    for step in _steps():
        now = time.perf_counter()
        yield Figure(step, now - last, "s")
        last = now
    yield at_most("all of it", last - began, "s", 600)


def _steps():
    """Yields each one's name once it is done."""
    _call(sys.executable, "-m", "venv", ".venv")
    _call(".venv/bin/pip", "install", *Path("dist").glob("*.whl"))
    yield "pip install"

    program, rows = str(Path(".venv/bin/nowcast").absolute()), write_the_tutorials_files()
    for verb, *arguments in commands(ROOT / "docs/your-city.md", "sh"):
        if verb != "serve":  # `up` brings the map
            _call(program, verb, *arguments)
            yield verb

    with Path("city.toml").open("a", encoding="utf-8") as file:
        file.write(free_ports_section())
    later = rows[rows.time.dt.day == rows.time.dt.day.max()]
    later.assign(time=later.time + pd.Timedelta(days=1)).to_csv("next-day.csv", index=False)
    with Stack(load_city(Path("city.toml")), program=program) as stack:
        yield "up"
        os.environ["NOWCAST_KAFKA_BOOTSTRAP"] = stack.kafka
        _call(program, "replay", "next-day.csv")
        day = str(later.time.max().date() + pd.Timedelta(days=1))
        stack.wait_for(lambda: _last_issue(stack) > day)
        yield "replay, until the map has a forecast from it"


def _last_issue(stack):
    hours = stack.get("web", "/api/forecasts/latest").json().get("hours")
    return hours[0]["issued"] if hours else ""


def _call(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
