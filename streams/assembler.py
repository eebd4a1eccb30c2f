"""Sums the partitions' counts into the store, and publishes each frame that runs on, closes or is revised."""

import collections
import time
from collections.abc import Callable
from typing import Any

import kafka
import orjson
import polars as pl
from filelock import FileLock, Timeout
from prometheus_client import Counter, Gauge

from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.feed.messages import encode_frame
from nowcast.frames.assembly import Assembled, Assembly, Partial
from nowcast.frames.derive import Frames
from nowcast.frames.site_values import SiteReader
from nowcast.hours import time_of
from nowcast.logs import log
from nowcast.monitoring import Monitor
from nowcast.records.messages import decode
from nowcast.records.rejections import Reason
from nowcast.records.sites import SiteTable
from nowcast.records.weather import IMPOSSIBLE, WEATHER_COLUMNS, check_weather
from streams import partials
from streams.clients import Broker
from streams.dead_letters import DeadLetters
from streams.service import PASSING_ERRORS, WAIT_MS, Service
from streams.weather_poller import WeatherPoller

_OUTBOX = "outbox.json"  # the hours that may be in the store but not yet on the frames topic
_HOURS_AT_ONCE = 48
_LOCK_SECONDS = 15


class Assembler(Service):
    def __init__(self, city: City, monitor: Monitor, clock: Callable[[], float] = time.time) -> None:
        super().__init__(monitor)
        self._city, self._clock = city, clock
        self._only_one = FileLock(city.folder / "assembler.lock")
        try:
            self._only_one.acquire(_LOCK_SECONDS)
        except Timeout:
            raise NowcastError(f"An assembler is already running for {city.name}; stop it first.") from None
        self._table, self._frames = SiteTable(city), Frames(city)
        self._store = self._frames.store
        self._assembly = Assembly(city, self._store, self._table.sites)
        self._metrics = _Metrics(monitor)
        self._metrics.newest = max(self._store.counts.closed_hours()[-1:], default=0)
        self._metrics.weather.set(self._store.weather.newest_ms() / 1000)

        self._broker = broker = Broker(city)
        self._producer = broker.producer()
        self.consumer = broker.consumer(
            "assembler", fetch_max_wait_ms=200, max_partition_fetch_bytes=8 * 2**20
        )
        self._dead_letters = DeadLetters(self._producer, monitor.registry, IMPOSSIBLE.values())
        self._inputs, self._weather = broker.partitions("signalling"), broker.partitions("weather")
        self.consumer.assign([*broker.partitions("partials"), *self._weather])
        self._watcher = broker.consumer(None)  # its requests do not queue behind a waiting fetch
        self._last_words: dict[int, tuple[kafka.TopicPartition, int]] = {}  # each partition's last progress
        self._read_to: dict[kafka.TopicPartition, int] = {}
        self._committed: dict[kafka.TopicPartition, int] = {}
        self._announce(orjson.loads(self._store.files.read(_OUTBOX) or "[]"))

    def run(self) -> None:
        if self._city.weather.open_meteo_url:
            WeatherPoller(self._city, self._broker.producer()).start()
        super().run()

    def step(self) -> None:
        polled = self.poll(timeout_ms=0 if self._assembly.due() else 300)
        if self._table.refresh():
            self._assembly.use(self._table.sites)
        for source, messages in polled.items():
            (self._take_weather if source in self._weather else self._take_partials)(source, messages)
            self._read_to[source] = messages[-1].offset + 1
        self._advance()
        self._store_hours(self._assembly.due()[:_HOURS_AT_ONCE])
        self._assembly.forget()
        self._producer.confirm()
        self._commit()
        self._metrics.lag.set(sum(self.lag().values()))

    def close(self) -> None:
        super().close()
        self._watcher.close()
        self._producer.close()
        self._only_one.release()

    def _take_partials(self, source: kafka.TopicPartition, messages: list[Any]) -> None:
        for message in messages:
            try:
                word = partials.decode(message.value)
            except (ValueError, KeyError, TypeError, AttributeError, OSError, pl.exceptions.PolarsError):
                self._dead_letters.send(source, message.offset, Reason.NOT_A_PARTIAL, 1)
                continue
            if isinstance(word, Partial):
                self._assembly.take(word)
            elif self._assembly.frontier.take(*word):
                self._last_words[word[0]] = source, message.offset

    def _take_weather(self, source: kafka.TopicPartition, messages: list[Any]) -> None:
        decoded = decode([message.value for message in messages], WEATHER_COLUMNS)
        faults, good = collections.Counter(decoded.faults), []
        for rows in decoded.tables:
            checked = check_weather(
                rows, self._city.timezone, None if self._city.simulated else self._now_ms()
            )
            checked = checked.with_columns(rows["message"])
            faults.update(checked.select("message", "reason").drop_nulls().iter_rows())
            good.append(checked.drop_nulls("time"))
        for (index, reason), count in faults.items():
            self._dead_letters.send(source, messages[index].offset, reason, count)
        if good:
            with self._store.lock:
                self._store.weather.write(pl.concat(good).sort("message", maintain_order=True))
            self._metrics.weather.set(self._store.weather.newest_ms() / 1000)

    def _advance(self) -> None:
        frontier, topic = self._assembly.frontier, self._inputs[0].topic
        inputs = {*self._inputs, *(kafka.TopicPartition(topic, number) for number in frontier.progress)}
        try:
            ends = self._watcher.end_offsets(list(inputs), timeout_ms=WAIT_MS)
        except PASSING_ERRORS:
            self.monitor.problem("kafka", "no answer from the broker")
            return
        self.monitor.problem("kafka", None)
        frontier.advance({one.partition: end for one, end in ends.items()}, self._now_ms())

    def _store_hours(self, hours: list[int]) -> None:
        if not hours:
            return
        changed = []
        with self._store.lock:
            for hour in hours:
                if assembled := self._assembly.assemble(hour):
                    changed.append(hour)
                    self._store.files.write(_OUTBOX, orjson.dumps(changed))
                    self._store.counts.write([assembled.counts], assembled.sites)
                    self._report(assembled)
        self._announce(changed)

    def _announce(self, hours: list[int]) -> None:
        if not hours:
            return
        if self._city.people.residents:  # the calibration may have been fitted anew
            self._frames = Frames(self._city, self._store)
        for hour in hours:
            frame = self._frames.read(hour)
            if frame.minutes and "missing" not in frame.flags:
                self._producer.send(
                    "frames", encode_frame(self._city, frame), key=time_of(hour).isoformat().encode()
                )
                if hour == self._metrics.newest:
                    self._metrics.outages.set(self._outages(hour) if "outage" in frame.flags else 0)
        self._producer.confirm()
        self._store.files.delete(_OUTBOX)

    def _outages(self, hour: int) -> int:
        counts = self._store.counts.read(hour)
        return SiteReader(self._city, self._store.counts).values(counts).outages if counts else 0

    def _report(self, assembled: Assembled) -> None:
        counts, metrics = assembled.counts, self._metrics
        hour = time_of(counts.hour).isoformat()
        if assembled.split_devices:
            metrics.split_devices.inc(assembled.split_devices)
            log.error(
                "The same devices appear on several partitions and would be counted twice, so the hour is "
                "published without values. Key messages by device, and split batches by the same key.",
                hour=hour,
            )
        if counts.minutes == 60:
            (metrics.revisions if counts.revision else metrics.frames).inc()
            log.info("Stored a frame.", hour=hour, revision=counts.revision, flags=counts.flags)
            if counts.hour >= metrics.newest:
                metrics.newest = counts.hour
                metrics.completeness.set(assembled.completeness)

    def _commit(self) -> None:
        """Counts are in the store by now, but a restart must read each partition's progress again."""
        offsets = dict(self._read_to)
        for source, offset in self._last_words.values():
            offsets[source] = min(offsets[source], offset)
        commits = {source: kafka.OffsetAndMetadata(offset, "", -1) for source, offset in offsets.items()}
        if offsets != self._committed and self.commit(commits):
            self._committed = offsets

    def _now_ms(self) -> int:
        return int(self._clock() * 1000)


class _Metrics:
    def __init__(self, monitor: Monitor) -> None:
        def counter(name: str, meaning: str) -> Counter:
            return Counter(f"nowcast_{name}", meaning, registry=monitor.registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"nowcast_{name}", meaning, registry=monitor.registry)

        self.newest = 0
        self.frames = counter("frames", "Hours closed.")
        self.revisions = counter("frame_revisions", "Revisions of closed hours.")
        self.split_devices = counter("misplaced_devices", "Sampled devices that were on several partitions.")
        hour = gauge("frame_hour_timestamp_seconds", "The start of the newest closed hour.")
        hour.set_function(lambda: self.newest * 3600)
        self.completeness = gauge(
            "frame_completeness_ratio", "The share of the partitions that it has in full."
        )
        self.outages = gauge("outage_sites", "Its sites that are usually busy, and silent.")
        self.weather = gauge("weather_timestamp_seconds", "The stamp of the newest weather observation.")
        self.lag = gauge("consumer_lag_messages", "Unread messages.")
        self.completeness.set(1)
