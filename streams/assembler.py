"""Sums the partitions' counts into the store, and publishes each frame that closes or is revised."""

from collections import Counter, defaultdict

import polars as pl

from nowcast.city.file import City
from nowcast.city.sites import load_sites
from nowcast.feed.messages import encode_frame
from nowcast.frames.counts import HourCounts, add, are_equal
from nowcast.frames.derive import Frames
from nowcast.hours import time_of
from nowcast.records.messages import decode
from nowcast.records.signalling import keep_good
from nowcast.records.weather import check_weather
from streams.clients import Broker
from streams.partials import decode_partial
from streams.service import Service


class Assembler(Service):
    def __init__(self, city: City) -> None:
        self._city, self._sites, self._frames = city, load_sites(city), Frames(city)
        broker = Broker(city)
        self._producer, self.consumer = broker.producer(), broker.consumer(None)
        self._weather_topic = broker.topic("weather")
        self.consumer.assign([*broker.partitions("partials"), *broker.partitions("weather")])
        self._progress = {partition.partition: 0 for partition in broker.partitions("signalling")}
        self._parts: dict[int, dict[int, tuple[int, pl.DataFrame]]] = defaultdict(dict)
        self._changed: set[int] = set()

    def step(self) -> None:
        for partition, messages in self.consumer.poll(timeout_ms=200).items():
            take = self._take_weather if partition.topic == self._weather_topic else self._take_partial
            for message in messages:
                take(message.value)
        for hour in sorted(self._changed):
            if hour < min(self._progress.values()):
                self._close(hour)
                self._changed.remove(hour)
        self._producer.confirm()

    def _take_weather(self, message: bytes) -> None:
        if (rows := decode(message)) is not None:
            with self._frames.store.lock:
                self._frames.store.weather.write(
                    keep_good(check_weather(rows, self._city.timezone), Counter())
                )

    def _take_partial(self, message: bytes) -> None:
        stamp, counts = decode_partial(message)
        if counts is None:
            self._progress[stamp.partition] = max(self._progress[stamp.partition], stamp.hour)
        elif stamp.offset > self._parts[stamp.hour].get(stamp.partition, (-1,))[0]:
            self._parts[stamp.hour][stamp.partition] = stamp.offset, counts
            self._changed.add(stamp.hour)

    def _close(self, hour: int) -> None:
        table, store = add(counts for _, counts in self._parts[hour].values()), self._frames.store
        with store.lock:
            stored = store.counts.read(hour)
            if not (stored and are_equal(stored.table, table)):
                revision = stored.revision + 1 if stored else 0
                store.counts.write([HourCounts(hour, table, self._sites.version, revision)], self._sites)
        frame = encode_frame(self._city, self._frames.read(hour))
        self._producer.send("frames", frame, key=time_of(hour).isoformat().encode())
