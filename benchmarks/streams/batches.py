"""Batches through one aggregator, each checked against a plain count."""

from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.figure import Figure, at_least, at_most
from benchmarks.streams.harness import SCALE, aggregate, assemble, sightings, stored, write_masts
from nowcast.hours import HOUR_MS
from nowcast.records.messages import encode, encode_end
from streams.clients import Broker
from tests.support.cities import MONDAY
from tests.support.kafka import LocalBroker
from tests.support.streams import stream_city

MESSAGE_ROWS, CELLS, MASTS = 10_000, 10_000, int(50_000 * SCALE)


def speed():
    random = np.random.default_rng(0)
    with LocalBroker(Path("kafka-batches")) as broker:
        for form, writer, hour_rows in (("Arrow", encode, 5_000_000), ("JSON lines", _json_lines, 2_000_000)):
            city = stream_city(
                broker, 'kind = "activity"\nslot_minutes = 10', "partitions = 1", rows=100, cols=100
            )
            rows = int(hour_rows * SCALE)
            cost, _ = _measure(city, (_activity(hour, rows, random) for hour in range(4)), CELLS, writer)
            yield from _rates(f"activity rows in {form}", 4 * rows, cost, 2_000_000)

        city = stream_city(broker, write_masts(MASTS, random), "partitions = 1", rows=200, cols=200)
        rows = int(8_000_000 * SCALE)
        hours = (pl.concat(sightings(hour, rows, rows // 4, MASTS, random)) for hour in range(2))
        cost, _ = _measure(city, hours, MASTS, encode)
        yield from _rates("device events in Arrow", 2 * rows, cost, 1_000_000)


def memory():
    """Five hours, so that hours are sealed and freed while others fill."""
    random, devices = np.random.default_rng(0), int(10_000_000 * SCALE)
    with LocalBroker(Path("kafka-memory")) as broker:
        city = stream_city(broker, write_masts(MASTS, random), "partitions = 1", rows=200, cols=200)
        hours = (pl.concat(sightings(hour, devices, devices, MASTS, random)) for hour in range(5))
        cost, assembler_gb = _measure(city, hours, MASTS, encode)
    yield at_most("10 million devices an hour: aggregator's peak memory", cost.peak_gb, "GB", 2)
    yield at_most("10 million devices an hour: assembler's peak memory", assembler_gb, "GB", 2)
    yield from _rates("10 million devices an hour", 5 * devices, cost, 1_000_000)


def _measure(city, hours, sites, writer):
    truth = []
    with closing(Broker(city).producer()) as producer:
        for rows in hours:
            for message in rows.iter_slices(MESSAGE_ROWS):
                producer.send("signalling", writer(message))
            if "device" in rows.columns:
                rows = (
                    rows.sort("time", "site").group_by(pl.col("device").cast(pl.Int64)).agg(pl.last("site"))
                )
            truth.append(np.bincount(rows["site"] - 1, rows.get_column("value", default=None), sites))
        producer.send("signalling", encode_end((MONDAY + len(truth)) * HOUR_MS))
        producer.confirm()
    cost = aggregate(city, "city.toml")
    assembler_gb = assemble(city, "city.toml", len(truth))
    np.testing.assert_allclose(stored(city, len(truth)), truth, rtol=1e-9)
    return cost, assembler_gb


def _rates(name, rows, cost, target):
    yield at_least(name, rows / cost.seconds, "rows/s", target)
    yield Figure(f"{name}, per CPU second", rows / cost.cpu_seconds, "rows/s")


def _activity(hour, rows, random):
    return pl.DataFrame(
        {
            "time": (MONDAY + hour) * HOUR_MS + np.arange(rows) * HOUR_MS // rows,
            "site": random.integers(1, CELLS + 1, rows, np.int32),
            "value": random.gamma(2, 30, rows).round(4),
        }
    )


def _json_lines(rows):
    return rows.write_ndjson().encode()
