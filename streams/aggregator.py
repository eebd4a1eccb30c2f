"""Counts signalling per partition and hour, and publishes the counts whole."""

import time
from collections.abc import Callable
from contextlib import suppress

import kafka
from prometheus_client import Counter, Gauge

from nowcast.city.file import City
from nowcast.frames.windows import Checkpoint
from nowcast.hours import MINUTE_MS
from nowcast.logs import log
from nowcast.monitoring import Monitor
from nowcast.records.rejections import Reason
from nowcast.records.sites import SiteTable
from streams.batches import read_in_batches
from streams.clients import Broker
from streams.counting import Outcome, PartitionCounter
from streams.dead_letters import DeadLetters
from streams.partials import encode_partial, encode_progress
from streams.service import PASSING_ERRORS, WAIT_MS, Service

_FETCH = {
    "max_partition_fetch_bytes": 8 * 2**20,
    "fetch_max_bytes": 16 * 2**20,
    "fetch_min_bytes": 2**18,  # a live feed is counted in a few large steps, not in many small ones
    "fetch_max_wait_ms": 200,
    "max_poll_records": 100_000,
}
_PUBLISH_SECONDS = 10  # at the longest; sooner when a slot ends or the input pauses
_PUBLISHING_SHARE = 0.1  # of the time, at the most


class Aggregator(Service, kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, city: City, monitor: Monitor, clock: Callable[[], float] = time.time) -> None:
        super().__init__(monitor)
        self._city, self._clock, self._table = city, clock, SiteTable(city)
        self._sites = self._table.sites
        if self._sites.misplaced:
            log.warning(
                "Masts at (0, 0) or far from the grid are left out.", sites=self._sites.misplaced[:10]
            )
        broker = Broker(city)
        self._producer, self.consumer = broker.producer(), broker.consumer("aggregators", **_FETCH)
        self._dead_letters = DeadLetters(self._producer, monitor.registry)
        self._metrics = _Metrics(monitor)
        self._counters: dict[kafka.TopicPartition, PartitionCounter] = {}
        self._published: dict[kafka.TopicPartition, Checkpoint] = {}
        self._committed: dict[kafka.TopicPartition, kafka.OffsetAndMetadata] = {}
        self._published_at = self._publishing_seconds = 0.0
        self._must_seek = False
        read_in_batches(self.consumer)
        self.consumer.partitions_for_topic(broker.topic("signalling"))  # or the first join may assign none
        self.consumer.subscribe([broker.topic("signalling")], listener=self)

    def on_partitions_revoked(self, revoked: object) -> None:
        self._must_seek = True

    def on_partitions_assigned(self, assigned: object) -> None:
        self._must_seek = True

    def step(self) -> None:
        if not self._join_group():
            return
        polled = self.poll(timeout_ms=300)
        if self._table.refresh():
            # The open hours are counted again. Sites that have just been removed keep their records.
            self._sites = self._table.sites.including(self._sites.ids, self._sites)
            self._counters.clear()
            self._must_seek = True
        if self._must_seek:
            self._take_up_partitions()
            return
        for partition, batches in polled.items():
            outcome = self._counters[partition].take(
                [one.value for one in batches], int(self._clock() * 1000)
            )
            self._report(partition, outcome)
        if self._should_publish(paused=not polled):
            self._publish()

    def close(self) -> None:
        super().close()
        self._producer.close()

    def _join_group(self) -> bool:
        """Finish a rebalance before polling. kafka-python may never finish one that outlasts a poll."""
        group, joined = self.consumer._coordinator, True
        if group.rejoining or group.need_rejoin():
            group.request_rejoin()
            joined = False
            with suppress(*PASSING_ERRORS):
                joined = group.ensure_active_group(timeout_ms=WAIT_MS)
        self.monitor.problem("kafka", None if joined else "waiting to join the aggregators' group")
        return joined

    def _take_up_partitions(self) -> None:
        """A partition that stays is read on from where it was; a new one from its last commit."""
        self._must_seek = False
        try:
            assigned = self.consumer.assignment()
            self._counters = {one: self._counters.get(one) or self._restore(one) for one in assigned}
            for partition, counter in self._counters.items():
                self.consumer.seek(partition, counter.state.offset)
        except (*PASSING_ERRORS, kafka.errors.IllegalStateError):
            self._must_seek = True
        self._published.clear()
        self._committed.clear()
        self._metrics.lag.clear()
        self._metrics.watermark.clear()

    def _restore(self, partition: kafka.TopicPartition) -> PartitionCounter:
        commit = self.consumer.committed(partition, metadata=True, timeout_ms=WAIT_MS)
        counter = PartitionCounter(self._city, self._sites, partition.partition, commit and commit.metadata)
        oldest = self.consumer.beginning_offsets([partition], timeout_ms=WAIT_MS)[partition]
        if commit and oldest > commit.offset:
            log.error(
                "Kafka has deleted messages of hours that were still open; `ingest` those hours from files.",
                partition=partition.partition,
                messages=oldest - commit.offset,
            )
        # A commit without metadata is an operator's, made with Kafka's own tools.
        counter.skip_to(max(oldest, commit.offset if commit else 0))
        log.info("Took up a partition.", partition=partition.partition, offset=counter.state.offset)
        return counter

    def _report(self, partition: kafka.TopicPartition, outcome: Outcome) -> None:
        counted = outcome.records
        for offset, reason, was_good, rows in outcome.refused.iter_rows():
            counted -= rows * was_good
            if reason == Reason.REPEAT:
                self._metrics.repeats.inc(rows)
            else:
                self._dead_letters.send(partition, offset, reason, rows)
        self._metrics.messages.inc(outcome.messages)
        self._metrics.records.inc(max(0, counted))

    def _should_publish(self, paused: bool) -> bool:
        waited = time.monotonic() - self._published_at
        if waited < min(self._publishing_seconds / _PUBLISHING_SHARE, 1 if paused else _PUBLISH_SECONDS):
            return False
        slot_ms = self._city.signalling.slot_minutes * MINUTE_MS

        def has_news(now: Checkpoint, then: Checkpoint | None) -> bool:
            if then is None or (paused and now != then):
                return True
            return now.watermark_ms // slot_ms > then.watermark_ms // slot_ms or now.ended_ms != then.ended_ms

        return waited >= _PUBLISH_SECONDS or any(
            has_news(counter.state, self._published.get(partition))
            for partition, counter in self._counters.items()
        )

    def _publish(self) -> None:
        started, commits = time.process_time(), {}
        for partition, counter in self._counters.items():
            self._pass_transaction_markers(partition, counter)
            self._published[partition] = counter.state
            if counter.is_rereading:
                continue
            counts = [encode_partial(one) for one in counter.take_partials()]
            # Progress goes last, as it vouches for the counts.
            for key, value in [*counts, encode_progress(partition.partition, counter.progress())]:
                self._producer.send("partials", value, key=key)
            commits[partition] = kafka.OffsetAndMetadata(*counter.commit(), -1)
            self._metrics.watermark.labels(partition.partition).set(counter.state.watermark_ms / 1000)
        self._producer.confirm()  # a commit before this could seal an hour whose counts were never sent
        if commits != self._committed and self.commit(commits):
            self._committed = commits
        for partition, lag in self.lag().items():
            self._metrics.lag.labels(partition.partition).set(lag)
        self._published_at, self._publishing_seconds = time.monotonic(), time.process_time() - started

    def _pass_transaction_markers(self, partition: kafka.TopicPartition, counter: PartitionCounter) -> None:
        with suppress(*PASSING_ERRORS, kafka.errors.IllegalStateError):
            position = self.consumer.position(partition, timeout_ms=0)
            if position is not None and not self._must_seek:  # a rebalance may have moved it
                counter.skip_to(position)


class _Metrics:
    def __init__(self, monitor: Monitor) -> None:
        registry = monitor.registry
        self.messages = Counter("nowcast_messages", "Kafka messages read.", registry=registry)
        self.records = Counter("nowcast_records", "Records counted.", registry=registry)
        self.repeats = Counter(
            "nowcast_records_repeated", "Records of a repeated message.", registry=registry
        )
        self.lag = Gauge(
            "nowcast_consumer_lag_messages", "Unread messages.", ["partition"], registry=registry
        )
        self.watermark = Gauge(
            "nowcast_watermark_timestamp_seconds", "Event time reached.", ["partition"], registry=registry
        )
