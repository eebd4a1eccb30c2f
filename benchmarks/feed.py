"""The API, the map and exports at 10,000 simulated cells with a year stored; the demo; calibration on Milan.

Storing the year takes minutes. Set $NOWCAST_BENCH_YEAR to a folder to keep it between runs.
"""

import http.client
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from benchmarks.cost import command
from benchmarks.figure import Figure, at_least, at_most, real_data
from nowcast.city.file import load_city
from nowcast.city.publishing import People
from nowcast.cli.ports import LOOPBACK, free_port
from nowcast.demo.backfill import backfill
from nowcast.demo.simulation import Simulation, write_simulated_city
from nowcast.feed.live import Live
from nowcast.feed.people import fit_people
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from nowcast.hours import DAY_HOURS, WEEK_HOURS, time_of
from tests.support.browser import chromium
from tests.support.cities import MONDAY
from tests.support.processes import NOWCAST, Processes, wait_for

SIDE = 100
YEAR = range(MONDAY, MONDAY + 365 * DAY_HOURS)
CONNECTIONS = 8
LOAD_SECONDS = 5

SEEN = "() => document.querySelector('%s') && performance.now()"
# From moving the slider until the frame after the hour's drawing has been painted.
SLIDE = """async (offset) => {
  const slider = document.querySelector("#slider"), start = performance.now();
  const drawn = new Promise((done) => new MutationObserver(done).observe(document.body, {attributes: true}));
  slider.value = offset;
  slider.dispatchEvent(new Event("input"));
  await drawn;
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""


def run(options):
    parts = options.only or ["people", "demo", "api", "map", "export"]
    if "people" in parts:
        yield from people()
    if "demo" in parts:
        yield from demo()
    if {"api", "map", "export"} & set(parts):
        city_file = store_year()
    if {"api", "map"} & set(parts):
        with serving(city_file) as port:
            yield from api(port) if "api" in parts else ()
            yield from page(port) if "map" in parts else ()
    if "export" in parts:
        yield from export(city_file)


def people():
    folder = real_data() / "milan"
    for name in ("week", "first-week"):
        city = load_city(folder / f"{name}.toml")
        ingest(city, [folder / f"{name}.csv.gz"])
        fit = fit_people(city.model_copy(update={"people": People(residents=folder / "residents.csv")}))
        night, day = max(fit.calibration.workday), min(fit.calibration.workday)
        yield Figure(f"milan/{name}: error of {fit.areas} held-out areas", 100 * fit.area_error, "%")
        yield Figure(f"milan/{name}: held-out R2 by area", fit.area_r2, "")
        yield Figure(f"milan/{name}: held-out R2 by cell", fit.cell_r2, "")
        yield Figure(f"milan/{name}: daily rhythm taken out, peak over trough", night / day, "times")


def demo():
    start, seen = time.perf_counter(), {}
    with subprocess.Popen(
        [NOWCAST, "demo", "--hours", "1", "--port", "0"], stdout=subprocess.PIPE
    ) as process:
        for line in process.stdout:
            if found := re.search(rb"The map is at|MAE", line):
                seen[found[0]] = time.perf_counter() - start
    yield at_most("demo: the map, with a baseline's forecast", seen[b"The map is at"], "s", 60)
    yield at_most("demo: the trained model's first forecast", seen[b"MAE"], "s", 60)


def store_year():
    home = Path(os.environ.get("NOWCAST_BENCH_YEAR") or os.environ["NOWCAST_HOME"])
    home.mkdir(parents=True, exist_ok=True)
    os.environ["NOWCAST_HOME"] = str(home)
    city = write_simulated_city(home / "year.toml", SIDE, SIDE, name="year", districts=True)
    frames, simulation = Frames(city), Simulation(city)
    for start in range(max(frames.store.counts.closed_hours().stop, YEAR.start), YEAR.stop, WEEK_HOURS):
        backfill(city, simulation, range(start, min(start + WEEK_HOURS, YEAR.stop)))
    if not frames.store.forecasts.read(YEAR.stop):
        live = Live(frames)
        for hour in YEAR[-2 * DAY_HOURS - 1 :]:
            live.take(hour)
    return home / "year.toml"


@contextmanager
def serving(city_file):
    port = free_port()
    with Processes(Path()) as processes:
        server = processes.start(
            "serve", "--no-preview", "-c", city_file, "--port", port, "--metrics-port", free_port()
        )
        wait_for(lambda: "frames cached" in server.log.read_text() or server.poll(), 900)
        yield port
        server.log.write_text("")


def timed(port, paths):
    """Milliseconds for each of `paths`, one after another on one connection."""
    times = []
    with closing(http.client.HTTPConnection(LOOPBACK, port)) as connection:
        for path in paths:
            start = time.perf_counter()
            connection.request("GET", f"/api/{path}")
            answer = connection.getresponse()
            body = answer.read()
            assert answer.status == 200, body
            times.append(1000 * (time.perf_counter() - start))
    return times


def api(port):
    def for_some_seconds(_):
        return timed(port, iter(lambda: "frames/latest" if time.perf_counter() < stop else None, None))

    yield at_most("latest grid, p95, one client", p95(timed(port, ["frames/latest"] * 300)), "ms", 20)
    stop = time.perf_counter() + LOAD_SECONDS
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        times = np.concatenate(list(pool.map(for_some_seconds, range(CONNECTIONS))))
    yield at_least(f"latest grid, {CONNECTIONS} clients", len(times) / LOAD_SECONDS, "requests/s", 500)
    yield at_most(f"latest grid, p95, {CONNECTIONS} clients", p95(times), "ms", 20)

    random = np.random.default_rng(0)
    cells = [f"cells/{row}/{col}/series" for row, col in random.integers(0, SIDE, (40, 2))]
    starts = random.integers(YEAR.start, YEAR.stop - WEEK_HOURS, len(cells))
    weeks = [f"start={stamp(start)}&end={stamp(start + WEEK_HOURS)}" for start in starts]
    times = timed(port, (f"{cell}?{week}" for cell, week in zip(cells, weeks, strict=True)))
    yield at_most("a cell's week, any week of the year, p95", p95(times), "ms", 100)
    yield at_most("a cell's last week with its forecasts, p95", p95(timed(port, cells)), "ms", 100)
    times = timed(port, (f"zones/series?name=Station&{week}" for week in weeks[:20]))
    yield Figure("a zone's week, any week of the year, p95", p95(times), "ms")


def page(port):
    with chromium() as browser:
        loads = []
        for _ in range(5):
            tab = browser.new_page(viewport={"width": 1600, "height": 900})  # with an empty cache
            tab.goto(f"http://{LOOPBACK}:{port}/", wait_until="commit")
            loads.append(
                [tab.wait_for_function(SEEN % part).json_value() for part in ("[data-drawn]", "#chart path")]
            )
            if len(loads) < 5:
                tab.close()
        grid, chart = np.max(loads, axis=0) / 1000
        yield at_most("map drawn, slowest of 5", grid, "s", 1.5)
        yield at_most("map drawn with a zone's chart, slowest of 5", chart, "s", 1.5)
        steps = [tab.evaluate(SLIDE, offset) for offset in (*range(-1, -25, -1), *range(23, 0, -1))]
        yield at_most("slider step to an hour not yet shown, p95", p95(steps), "ms", 100)


def export(city_file):
    for extension, days in (("csv", 7), ("parquet", 7), ("parquet", 56), ("nc", 56), ("tif", 7)):
        first = stamp(YEAR.stop - days * DAY_HOURS)
        cost = command(NOWCAST, "export", "-c", city_file, "--start", first, "--out", f"frames.{extension}")
        yield Figure(f"export {days} days as .{extension}", cost.seconds, "s")
        yield Figure(f"export {days} days as .{extension}, peak memory", 1000 * cost.peak_gb, "MB")


def stamp(hour):
    return f"{time_of(int(hour)):%Y-%m-%dT%H:%MZ}"


def p95(times):
    return np.quantile(times, 0.95)
