"""Word of what was rejected: a reason and a pointer, never the message, which may hold device ids."""

from collections.abc import Iterable

import kafka
import orjson
from prometheus_client import CollectorRegistry, Counter

from nowcast.records.rejections import REASONS, Reason
from streams.clients import Producer


class DeadLetters:
    def __init__(
        self, producer: Producer, registry: CollectorRegistry, more_reasons: Iterable[str] = ()
    ) -> None:
        self._producer = producer
        self._rejected = Counter(
            "nowcast_records_rejected", "Records rejected.", ["reason"], registry=registry
        )
        self._late = Counter("nowcast_records_late", "Records for a sealed hour.", registry=registry)
        # A series that began with its first rejection would show no increase, and raise no alert.
        for reason in {*REASONS, *more_reasons} - {Reason.LATE, Reason.REPEAT}:
            self._rejected.labels(reason)

    def send(self, source: kafka.TopicPartition, offset: int, reason: str, rows: int) -> None:
        (self._late if reason == Reason.LATE else self._rejected.labels(reason)).inc(rows)
        pointer = {"topic": source.topic, "partition": source.partition, "offset": offset}
        self._producer.send("dead-letters", orjson.dumps({"reason": reason, "rows": rows, **pointer}))
