"""Four simulated weeks through the real stack: two of faults, across a clock change, then two of calm."""

import random
import resource
import threading
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import kafka
import polars as pl
import psutil

from benchmarks.figure import Figure, at_least, at_most
from nowcast.demo.backfill import backfill
from nowcast.demo.simulation import Simulation
from nowcast.frames.store import Store
from nowcast.hours import DAY_HOURS, HOUR_MS, WEEK_HOURS, hour_of
from nowcast.lifecycle.training import train
from streams.sender import Sender
from tests.support.processes import nowcast
from tests.support.stack import Stack, write_stack_city

_START = hour_of(datetime(2024, 3, 25, tzinfo=UTC))  # Rome's clocks change on the 31st
_HISTORY, _LIVE = range(_START - WEEK_HOURS, _START), range(_START, _START + 4 * WEEK_HOURS)
_CALM = _START + 2 * WEEK_HOURS
_SECONDS_PER_HOUR = 0.3
_OUTAGE_SECONDS = 20
_SERVICES = ("aggregator", "assembler", "worker", "web")
_OTHERS = ("kafka", "mlflow", "prometheus", "alertmanager", "airflow-scheduler")
_BAD_RECORDS = (
    None,
    b"\xff\xfe",
    b"[1, 2]",
    b'{"time": %d, "site": 1, "value": -4}',
    b'{"time": %d, "site": 1, "value": NaN}',
    b'{"time": %d, "site": "nowhere", "value": 4}',
)


def run(options):
    city = write_stack_city(12, 16, districts=True, more='[training]\nmodels = ["ca-lightgbm:updates=100"]')
    simulation, chance = Simulation(city), random.Random(0)
    backfill(city, simulation, _HISTORY)
    train(city, city.training.models)

    with Stack(city) as stack:
        feed = Feed(stack, simulation, chance)
        faults = [(kill, name) for name in (*_SERVICES, *_SERVICES[:3], *_OTHERS)]
        faults += [(freeze, "mlflow"), (refuse_writes, "assembler"), (refuse_writes, "worker")]
        hours = chance.sample(range(_START + 6, _CALM - DAY_HOURS), len(faults))
        feed.send(range(_START, _CALM), dict(zip(hours, faults, strict=True)))
        feed.send(range(_CALM, _CALM + 3 * DAY_HOURS))
        before = footprint(stack)
        feed.send(range(_CALM + 3 * DAY_HOURS, _LIVE.stop))
        after = footprint(stack)
        feed.end()
        missing, rejected = stack.missing_forecast_hours(), len(stack.read("dead-letters"))

    store = Store(city)
    yield Figure("hours sent", len(_LIVE), "hours")
    yield Figure("faults", len(faults), "faults")
    yield at_least("dead letters per bad record sent", rejected / feed.bad_records, "", 1)
    yield at_most("hours without a forecast on the topic", len(missing), "hours", 0)
    unstored = sum(store.forecasts.read(hour + 1) is None for hour in _LIVE)
    yield at_most("hours without a forecast in the store", unstored, "hours", 0)
    yield from compare_with_a_clean_ingest(city, simulation)
    for name in _SERVICES:
        yield at_most(f"{name}: memory gained in 11 calm days", after[name][0] - before[name][0], "MB", 30)
        yield at_most(f"{name}: open files gained", after[name][1] - before[name][1], "files", 2)
        yield at_most(f"{name}: metric series gained", after[name][2] - before[name][2], "series", 0)


class Feed:
    def __init__(self, stack, simulation, chance):
        self._stack, self._simulation, self._chance = stack, simulation, chance
        self._sender, self._store = Sender(stack.connected_city()), Store(stack.city)
        self.bad_records = 0

    def send(self, hours, faults=None):
        """Return once the worker has caught up."""
        running = []
        for hour in hours:
            if faults and hour in faults:
                fault, name = faults[hour]
                running.append(threading.Thread(target=fault, args=[self._stack, name]))
                running[-1].start()
            self._sender.weather(self._simulation.weather(range(hour, hour + 1)))
            for _ in range(1 + (self._chance.random() < 0.05)):  # now and then, a repeat
                self._sender.records(self._simulation.records(hour))
            self._sender.confirm()
            if self._chance.random() < 0.05:
                self._send_bad_record(hour)
            time.sleep(_SECONDS_PER_HOUR)
        for thread in running:
            thread.join()
        self._stack.wait_for(lambda: self._store.forecasts.read(hours[-1]), 300)

    def end(self):
        self._sender.end(_LIVE.stop * HOUR_MS)
        self._sender.confirm()
        self._stack.wait_for(lambda: self._store.forecasts.read(_LIVE.stop))
        self._sender.close()

    def _send_bad_record(self, hour):
        record = self._chance.choice(_BAD_RECORDS)
        record = record and record.replace(b"%d", b"%d" % (hour * HOUR_MS))
        with (
            suppress(kafka.errors.KafkaError),  # the broker may be away
            closing(kafka.KafkaProducer(bootstrap_servers=self._stack.kafka)) as producer,
        ):
            producer.send(self._sender.broker.topic("signalling"), record, key=b"bad").get(10)
            self.bad_records += 1


def alive(stack, name):
    def process():
        with suppress(psutil.NoSuchProcess):
            return stack.program(name)

    return stack.wait_for(process)


def kill(stack, name):
    with suppress(psutil.NoSuchProcess):
        alive(stack, name).kill()


def freeze(stack, name):
    """The server takes connections and answers none."""
    top = alive(stack, name)
    frozen = [top, *top.children(recursive=True)]
    for step in (psutil.Process.suspend, psutil.Process.resume):
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                step(process)
        time.sleep(_OUTAGE_SECONDS * (step is psutil.Process.suspend))


def refuse_writes(stack, name):
    """A full disk, as one process meets it: no file can grow past 100 bytes. This needs no root."""
    until = time.monotonic() + _OUTAGE_SECONDS
    while True:
        is_over = time.monotonic() > until
        with suppress(psutil.NoSuchProcess):
            limit = resource.RLIM_INFINITY if is_over else 100
            alive(stack, name).rlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        if is_over:
            return
        time.sleep(0.1)


def footprint(stack):
    """Each service's megabytes, open files and metric series."""
    measured = {}
    for name in _SERVICES:
        for path in ("/api/forecasts/latest", "/api/frames/latest", "/api/zones"):
            stack.get("web", path).raise_for_status()
        process, page = stack.program(name), stack.get(f"{name}_metrics", "/metrics").text
        series = {line.rpartition(" ")[0] for line in page.splitlines() if not line.startswith("#")}
        measured[name] = process.memory_info().rss / 1e6, process.num_fds(), len(series)
    return measured


def compare_with_a_clean_ingest(city, simulation):
    records = pl.concat(map(simulation.records, [*_HISTORY, *_LIVE]))
    records.with_columns(pl.col("site") + 1).write_csv("clean.csv")
    clean = {"NOWCAST_HOME": str(Path("clean").absolute())}
    nowcast("ingest", "clean.csv", env=clean)
    nowcast("export", "--raw", "--out", "clean-frames.csv", env=clean)
    nowcast("export", "--raw", "--out", "live-frames.csv")
    tables = {
        "cell-hours": [
            pl.read_csv(f"{one}-frames.csv").select("time", "row", "col", "value")
            for one in ("clean", "live")
        ],
        # Presence is averaged, so a frame would not show a record that was counted twice.
        "site counts": [
            pl.read_parquet(folder / "store/counts/*/*.parquet", columns=["time", "site", "total", "rows"])
            for folder in (Path("clean", city.name), city.folder)
        ],
    }
    for name, pair in tables.items():
        differing = pl.concat(pair).is_unique().sum()
        yield at_most(f"{name} that differ from a clean ingest, of {len(pair[0]):,}", differing, "rows", 0)
