"""The main commands, routes and Python calls, on simulated cities that are small, wide and long."""

import time
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import httpx
import polars as pl

from benchmarks.cost import seconds_of
from benchmarks.figure import Figure, at_most
from nowcast.api import Feed
from nowcast.cli.ports import LOOPBACK, free_port
from nowcast.demo.simulation import Simulation, write_simulated_city
from nowcast.feed.live import Live
from nowcast.frames.derive import Frames
from nowcast.hours import DAY_HOURS, time_of
from tests.support.cities import MONDAY
from tests.support.processes import Processes, nowcast, wait_for

# Rows, columns and days. `season` and `year` differ only in length.
CITIES = {"small": (7, 11, 7), "wide": (250, 400, 7), "season": (13, 29, 70), "year": (13, 29, 365)}
_MODEL = "ca-lstm:updates=300"


def run(options):
    yield at_most("--help", min(seconds_of(lambda: nowcast("--help")) for _ in range(5)), "s", 0.3)
    for name in options.only or CITIES:
        Path(name).mkdir()
        with chdir(name), mock.patch.dict("os.environ", NOWCAST_HOME=str(Path("home").absolute())):
            for label, value, unit in _one_city(*CITIES[name]):
                yield Figure(f"{name}: {label}", value, unit)


def _one_city(rows, cols, days):
    city = write_simulated_city(Path("city.toml"), rows, cols, districts=True)
    simulation, hours = Simulation(city), range(MONDAY, MONDAY + days * DAY_HOURS)
    with Path("feed.csv").open("wb") as file:
        for hour in hours:
            records = simulation.records(hour).with_columns(pl.col("site") + 1)
            records.write_csv(file, include_header=hour == hours[0])
    last_day = time_of(hours[-DAY_HOURS]).isoformat()
    for command in (
        "ingest feed.csv",
        f"train --models {_MODEL}",
        "forecast --hours 24 --out forecast.csv",
        "export --out frames.csv",
        "export --out frames.nc",
        "export --zones --out zones.csv",
        "backtest --test-hours 24 --models seasonal",
        "explain",
        "status",
    ):
        yield command, seconds_of(nowcast, *command.split()), "s"
    yield from _worker(city, hours)
    feed = Feed("city.toml")
    calls = {"frames": [last_day], "forecast": [], "cells": [], "zones": [last_day], "zone_forecast": []}
    for call, arguments in calls.items():
        yield f"Feed.{call}", seconds_of(getattr(feed, call), *arguments), "s"
    yield from _routes(rows // 2, cols // 2)


def _worker(city, hours):
    started = time.perf_counter()
    live = Live(Frames(city))
    live.models.follow()
    yield "worker, start-up", time.perf_counter() - started, "s"
    yield "worker, an hour", min(seconds_of(live.take, hour) for hour in hours[-3:]), "s"


def _routes(row, col):
    port = free_port()
    client = httpx.Client(base_url=f"http://{LOOPBACK}:{port}", trust_env=False, timeout=300)

    def is_ready():
        with suppress(httpx.TransportError):
            return client.get("/readyz").is_success

    with Processes(".") as processes, client:
        processes.start("serve", "--no-preview", "--port", port)
        wait_for(is_ready)
        zone = client.get("/api/zones").json()["zones"][0]["name"]
        for route in (
            "city",
            "frames/latest",
            "forecasts/latest",
            "cells",
            "zones",
            f"cells/{row}/{col}/series",
            f"zones/series?name={zone}",
            f"cells/{row}/{col}/explanation",
            "scores",
            "alerts",
            "status",
            "files/forecast.nc",
        ):
            for turn in ("first", "again"):
                seconds = seconds_of(lambda path=f"/api/{route}": client.get(path).raise_for_status())
                yield f"GET {route}, {turn}", seconds, "s"
