"""Counts signalling per partition and hour, and publishes the counts whole."""

from collections import Counter
from contextlib import suppress
from typing import Any

import kafka
import orjson

from nowcast.city.feeds import Columns
from nowcast.city.file import City
from nowcast.city.sites import load_sites
from nowcast.frames.windows import Windows
from nowcast.hours import HOUR_MS
from nowcast.records.messages import END_OF_REPLAY, decode
from nowcast.records.signalling import check, keep_good
from streams.clients import Broker
from streams.partials import Stamp, encode_partial
from streams.service import Service


class Aggregator(Service, kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, city: City) -> None:
        self._city, self._sites = city, load_sites(city)
        broker = Broker(city)
        self._producer, self.consumer = broker.producer(), broker.consumer("aggregators")
        self._windows: dict[kafka.TopicPartition, Windows] = {}
        self.consumer.subscribe([broker.topic("signalling")], listener=self)

    def on_partitions_revoked(self, revoked: object) -> None:
        self._windows.clear()

    def on_partitions_assigned(self, assigned: object) -> None:
        self._windows.clear()

    def step(self) -> None:
        commits = {}
        for partition, messages in self.consumer.poll(timeout_ms=200).items():
            windows = self._windows_of(partition)
            for message in messages:
                self._take(windows, message)
            offset = messages[-1].offset + 1
            for hour, counts in [*windows.take_changed().items(), (windows.watermark_ms // HOUR_MS, None)]:
                key, value = encode_partial(Stamp(partition.partition, offset, hour), counts)
                self._producer.send("partials", value, key=key)
            state = orjson.dumps({"watermark_ms": windows.watermark_ms, "first_open": windows.first_open})
            commits[partition] = kafka.OffsetAndMetadata(windows.resume_offset(offset), state.decode(), -1)
        if commits:
            self._producer.confirm()  # a commit before this could seal an hour whose counts were never sent
            with suppress(kafka.errors.CommitFailedError):  # the next owner reads from the last commit
                self.consumer.commit(commits)

    def _windows_of(self, partition: kafka.TopicPartition) -> Windows:
        if partition not in self._windows:
            commit = self.consumer.committed(partition, metadata=True)
            self._windows[partition] = Windows(
                self._city, **(orjson.loads(commit.metadata) if commit else {})
            )
        return self._windows[partition]

    def _take(self, windows: Windows, message: Any) -> None:
        if message.value == END_OF_REPLAY:
            windows.end()
            return
        rejected: Counter[str] = Counter()
        rows = decode(message.value)
        if rows is None or not {"time", "site", "value"} <= set(rows.columns):
            rejected["not a table with time, site and value"] += 1
        else:
            records = keep_good(check(rows, Columns(), self._city.timezone, self._sites), rejected)
            windows.add(records, message.offset, rejected)
        for reason, count in rejected.items():
            pointer = {"topic": message.topic, "partition": message.partition, "offset": message.offset}
            self._producer.send("dead-letters", orjson.dumps({"reason": reason, "rows": count, **pointer}))
