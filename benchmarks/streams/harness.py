"""Running the services and commands as users do, and measuring them from outside."""

import json
import os
import re
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl
import psutil

from benchmarks.cost import peak_gb
from nowcast.frames.store import Store
from streams.clients import Broker
from streams.partials import decode
from tests.support.cities import MONDAY
from tests.support.processes import Processes, wait_for

SCALE = float(os.environ.get("NOWCAST_BENCH_SCALE", 1))  # under 1 for a quick trial


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_gb: float


def aggregate(city, path):
    """One aggregator, from taking up the partition to the broker having its last counts."""
    broker = Broker(city)
    with Processes(".") as processes, closing(broker.consumer(None)) as watcher:
        watcher.assign(broker.partitions("partials"))
        process = processes.start("aggregate", "-c", path)
        line = wait_for(lambda: re.search(r".*Took up a partition.*", process.log.read_text()))[0]
        started, cpu_before = datetime.fromisoformat(json.loads(line)["time"]).timestamp(), _cpu(process)
        while process.poll() is None:
            for messages in watcher.poll(500).values():
                if messages[-1].key.endswith(b"progress") and decode(messages[-1].value)[1].state.ended_ms:
                    seconds = messages[-1].timestamp / 1000 - started
                    return Cost(seconds, _cpu(process) - cpu_before, peak_gb(process))
    raise RuntimeError("The aggregator stopped.")


def assemble(city, path, hours):
    """Run the assembler until `hours` have closed. Returns its peak memory."""
    with Processes(".") as processes:
        process = processes.start("assemble", "-c", path)
        store = Store(city)
        wait_for(
            lambda: MONDAY + hours - 1 in store.counts.closed_hours() and not store.files.names("partials"),
            300,
        )
        return peak_gb(process)


def stored(city, hours):
    """(hours, sites): the sums, or for events the devices, at the end of each hour."""
    store, totals = Store(city).counts, []
    for hour in range(MONDAY, MONDAY + hours):
        counts = store.read(hour)
        table = counts.table.filter(minute=50) if city.signalling.kind == "events" else counts.table
        totals.append(np.bincount(table["site"], table["total"], len(store.sites(counts.sites_version))))
    return np.array(totals)


def write_masts(count, random):
    """Masts for a 200 x 200 grid of 100 m cells, denser in the middle."""
    lon, lat = random.normal([9.127, 45.243], [0.04, 0.03], (count, 2)).T
    pl.DataFrame({"site": np.arange(1, count + 1), "lon": lon, "lat": lat}).write_csv("masts.csv")
    return 'kind = "events"\nsites = "masts.csv"'


def sightings(hour, rows, devices, masts, random, piece=500_000):
    """An hour of events in time order, in pieces. Every device is seen, and has a 15-digit id."""
    order = random.permutation(rows) % devices
    for start in range(0, rows, piece):
        index = np.arange(start, min(start + piece, rows))
        yield pl.DataFrame(
            {
                "time": (MONDAY + hour) * 3_600_000 + index * 3_600_000 // rows,
                "site": random.integers(1, masts + 1, len(index), np.int32),
                "device": pl.Series(222_010_000_000_000 + order[index]).cast(pl.String),
            }
        )


def _cpu(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])
