"""The same job in other engines. It runs in their environment: `peers.py NAME BROKER TOPIC MESSAGES`.

Each is timed from its first record to its last result, so starting up and joining the group are free.
"""

import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import orjson

name, broker, topic, messages = *sys.argv[1:4], int(sys.argv[4])
LATENESS, HOUR_MS = timedelta(hours=2), 3_600_000
sums, clock = [], {}


def produce():
    from confluent_kafka import Producer

    # Batches of 16 kB, as Kafka's own producer makes by default.
    producer = Producer({"bootstrap.servers": broker, "batch.size": 16_384, "enable.idempotence": True})
    with Path("messages.jsonl").open("rb") as lines:
        for number, line in enumerate(lines):
            producer.produce(topic, line.rstrip(), str(orjson.loads(line)["site"]))
            if number % 50_000 == 0:
                producer.flush()
    producer.flush()


def note(hour, site, total):
    sums.append((hour, int(site), total))
    clock["last"] = time.perf_counter()


def bytewax():
    from bytewax import operators
    from bytewax.connectors.kafka import KafkaSource
    from bytewax.dataflow import Dataflow
    from bytewax.operators import windowing
    from bytewax.recovery import RecoveryConfig, init_db_dir
    from bytewax.run import cli_main

    def parse(batch):
        clock.setdefault("first", time.perf_counter())
        return [(message.key.decode(), orjson.loads(message.value)) for message in batch]

    flow = Dataflow("sums")
    source = KafkaSource([broker], [topic], tail=False, batch_size=50_000)
    records = operators.flat_map_batch("parse", operators.input("in", flow, source), parse)
    windows = windowing.fold_window(
        "sum",
        records,
        windowing.EventClock(lambda record: datetime.fromtimestamp(record["time"] / 1000, UTC), LATENESS),
        windowing.TumblingWindower(timedelta(hours=1), datetime.fromtimestamp(0, UTC)),
        builder=float,
        folder=lambda total, record: total + record["value"],
        merger=float.__add__,
        ordered=False,
    )
    operators.inspect("out", windows.down, lambda _, result: note(result[1][0], result[0], result[1][1]))
    Path("recovery").mkdir()
    init_db_dir(Path("recovery"), 1)
    cli_main(flow, epoch_interval=timedelta(seconds=10), recovery_config=RecoveryConfig(Path("recovery")))


def quix():
    from quixstreams import Application

    def stamp(record, *_):
        nonlocal seen
        seen += 1
        if seen == 1:
            clock["first"] = time.perf_counter()
        if seen == messages:
            clock["last"] = time.perf_counter()
            app.stop()
        return record["time"]

    def keep(window, key, *_):
        totals[window["start"] // HOUR_MS, int(key)] = window["value"]

    seen, totals = 0, {}
    app = Application(
        broker,
        consumer_group="quix",
        auto_offset_reset="earliest",
        commit_interval=10,
        use_changelog_topics=False,
        loglevel="WARNING",
    )
    values = app.dataframe(app.topic(topic, timestamp_extractor=stamp)).apply(lambda record: record["value"])
    # It has no end of input that would close the last windows, so each window's running sum is taken.
    values.tumbling_window(HOUR_MS, LATENESS).sum().current().update(keep, metadata=True)
    app.run()
    sums.extend((hour, site, total) for (hour, site), total in totals.items())


{"produce": produce, "bytewax": bytewax, "quix": quix}[name]()
if sums:
    Path("result.json").write_bytes(orjson.dumps({"seconds": clock["last"] - clock["first"], "sums": sums}))
