"""One JSON record per message, summed by site and hour, beside Quix Streams and Bytewax."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.figure import Figure, at_least
from benchmarks.streams.harness import SCALE, aggregate, assemble, stored
from nowcast.home import downloads
from nowcast.hours import HOUR_MS
from streams.sender import Sender
from tests.support.cities import MONDAY
from tests.support.kafka import LocalBroker
from tests.support.streams import stream_city

PEERS = ["quixstreams==3.28.1", "bytewax[kafka]==0.21.1", "orjson"]
MESSAGES, SITES, HOURS = int(1_200_000 * SCALE), 10_000, 4


def run():
    python, random = _peers_python(), np.random.default_rng(0)
    index = np.arange(MESSAGES)
    rows = pl.DataFrame(
        {
            "time": MONDAY * HOUR_MS + index * HOURS * HOUR_MS // MESSAGES,
            "site": random.integers(1, SITES + 1, MESSAGES),
            "value": random.gamma(2, 30, MESSAGES).round(4),
            "country": 39,
            "network": "example-mobile-4g",
        }
    )
    rows.write_ndjson("messages.jsonl")
    place = (rows["time"] // HOUR_MS - MONDAY) * SITES + rows["site"] - 1
    truth = np.bincount(place, rows["value"], HOURS * SITES).reshape(HOURS, SITES)

    with LocalBroker(Path("kafka-single")) as broker:
        city = stream_city(broker, kafka="partitions = 1", rows=100, cols=100)
        sender = Sender(city)

        def peer(name):
            topic, script = sender.broker.topic("signalling"), Path(__file__).with_name("peers.py")
            subprocess.run([python, "-P", script, name, broker.address, topic, str(MESSAGES)], check=True)

        peer("produce")
        rates = {}
        for name in ("bytewax", "quix"):
            peer(name)
            result, sums = json.loads(Path("result.json").read_text()), np.zeros((HOURS, SITES))
            for hour, site, total in result["sums"]:
                sums[hour - MONDAY, site - 1] = total
            np.testing.assert_allclose(sums, truth, rtol=1e-9)
            rates[name] = MESSAGES / result["seconds"]
            yield Figure(f"single JSON records: {name}", rates[name], "records/s")
        sender.end((MONDAY + HOURS) * HOUR_MS)
        sender.confirm()
        sender.close()
        cost = aggregate(city, "city.toml")
        assemble(city, "city.toml", HOURS)
    np.testing.assert_allclose(stored(city, HOURS), truth, rtol=1e-9)
    yield Figure("single JSON records: nowcast", MESSAGES / cost.seconds, "records/s")
    yield Figure("single JSON records: nowcast, per CPU second", MESSAGES / cost.cpu_seconds, "records/s")
    yield at_least(
        "single JSON records: against the faster peer", MESSAGES / cost.seconds / max(rates.values()), "x", 2
    )


def _peers_python():
    folder, uv = downloads() / "stream-peers", Path(sys.executable).with_name("uv")
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", python, *PEERS], check=True)
    return python
