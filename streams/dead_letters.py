"""Word of what was rejected: a reason and a pointer, never the message, which may hold device ids."""

import kafka
import orjson
from prometheus_client import CollectorRegistry, Counter

from nowcast.records.rejections import FUTURE, LATE, STRAY
from streams.clients import Producer

_USUAL_REASONS = (FUTURE, STRAY, "unknown site", "unreadable time", "not valid JSON")


class DeadLetters:
    def __init__(self, producer: Producer, registry: CollectorRegistry) -> None:
        self._producer = producer
        self._rejected = Counter(
            "nowcast_records_rejected", "Records rejected.", ["reason"], registry=registry
        )
        self._late = Counter("nowcast_records_late", "Records for a sealed hour.", registry=registry)
        for reason in _USUAL_REASONS:
            self._rejected.labels(reason)

    def send(self, source: kafka.TopicPartition, offset: int, reason: str, rows: int) -> None:
        (self._late if reason == LATE else self._rejected.labels(reason)).inc(rows)
        pointer = {"topic": source.topic, "partition": source.partition, "offset": offset}
        self._producer.send("dead-letters", orjson.dumps({"reason": reason, "rows": rows, **pointer}))
