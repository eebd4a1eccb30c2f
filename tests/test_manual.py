"""The manual's commands work, its links lead somewhere, and it names every key of the city file."""

import re
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import typer.main

from nowcast.city.file import City
from nowcast.city.section import Section
from nowcast.cli.main import app
from nowcast.cli.ports import free_port
from tests.support.http import get
from tests.support.manual import ROOT, commands, write_the_tutorials_files
from tests.support.processes import nowcast, wait_for

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_and_links_exist(page):
    verbs = typer.main.get_command(app).commands
    for verb, *arguments in commands(page):
        if verb not in ("test", "bench", "lock"):
            verbs[verb].make_context(verb, arguments)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def keys_of(section):
    for name, field in section.model_fields.items():
        kinds = [field.annotation, *typing.get_args(field.annotation)]
        inner = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)]
        yield from keys_of(inner[0]) if inner else [name]


def test_every_key_of_the_city_file_is_documented():
    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in PAGES)))
    assert set(keys_of(City)) <= words


@pytest.fixture
def installed(tmp_path):
    """The environment in which `nowcast` runs from a built wheel, not from the checkout."""
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path / "dist", ROOT], check=True)
    target = ["--python", sys.executable, "--no-deps", "--target", tmp_path / "site"]
    subprocess.run([uv, "pip", "install", "--quiet", *target, *tmp_path.glob("dist/*.whl")], check=True)
    return {"PYTHONPATH": str(tmp_path / "site")}


def test_the_tutorial_works_from_a_wheel(installed, processes):
    rows = write_the_tutorials_files()
    *steps, serve = commands(ROOT / "docs/your-city.md", "sh")
    for step in steps:
        nowcast(*step, env=installed)
    assert pd.read_csv("frames.csv").value.sum() == pytest.approx(rows.value.sum(), rel=0.02)
    with rasterio.open("forecast.tif") as forecast:
        assert 0.5 < np.nansum(forecast.read(1)) / rows[rows.time.dt.hour == 0].value.mean() / 12 < 2

    port = free_port()
    processes.start(*serve, "--port", port, env=installed)
    assert "<canvas" in wait_for(lambda: get(port, "/")).text
    assert get(port, "/api/frames/latest").json()["time"] == "2024-02-08T22:00:00+00:00"
    assert wait_for(lambda: get(port, "/api/status").json()["forecast"])["model_version"] == "1"
    shipped = Path("site/nowcast/shipped")
    for name in ("dags/lifecycle.py", "deploy/kafka.pom.xml", "deploy/grafana/dashboards/feed.json"):
        assert (shipped / name).is_file()
