"""A city's topics, and Kafka clients set up the one way that every loop needs."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import kafka

from nowcast.city.file import City
from nowcast.errors import NowcastError

MAX_MESSAGE_BYTES = 32 * 2**20
_DAY_MS = 86_400_000
_TOPIC_SETTINGS: dict[str, dict[str, object]] = {
    "signalling": {"retention.ms": _DAY_MS},  # short, as it may hold device ids
    "weather": {},
    "partials": {"cleanup.policy": "compact,delete", "retention.ms": 2 * _DAY_MS},
    "frames": {},
    "forecasts": {},
    "drift": {},
    "alerts": {},
    "dead-letters": {},
}


class Broker:
    """Creates the city's topics where they are missing."""

    def __init__(self, city: City) -> None:
        self._city = city
        self._settings: dict[str, Any] = {"bootstrap_servers": city.kafka.bootstrap.split(",")}
        with self._reachable(), closing(kafka.KafkaAdminClient(**self._settings)) as admin:
            self._create_topics(admin)

    def topic(self, name: str) -> str:
        return f"nowcast.{self._city.name}.{name}"

    def producer(self) -> "Producer":
        return Producer(
            self, kafka.KafkaProducer(**self._settings, acks="all", max_request_size=MAX_MESSAGE_BYTES)
        )

    def consumer(self, group: str | None) -> kafka.KafkaConsumer:
        return kafka.KafkaConsumer(
            **self._settings,
            group_id=group and self.topic(group),
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            session_timeout_ms=10_000,
        )

    def partitions(self, name: str) -> list[kafka.TopicPartition]:
        with closing(self.consumer(None)) as consumer:
            numbers = sorted(consumer.partitions_for_topic(self.topic(name)))
        return [kafka.TopicPartition(self.topic(name), number) for number in numbers]

    def _create_topics(self, admin: kafka.KafkaAdminClient) -> None:
        existing = set(admin.list_topics())
        for name, settings in _TOPIC_SETTINGS.items():
            if self.topic(name) in existing:
                continue
            configs = {
                key: str(value) for key, value in {**settings, "max.message.bytes": MAX_MESSAGE_BYTES}.items()
            }
            partitions = self._city.kafka.partitions if name == "signalling" else 1
            with suppress(kafka.errors.TopicAlreadyExistsError):  # another service was quicker
                admin.create_topics(
                    {self.topic(name): {"num_partitions": partitions, "configs": configs}},
                    wait_for_metadata=True,
                )

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except (kafka.errors.KafkaTimeoutError, kafka.errors.KafkaConnectionError):
            raise NowcastError(
                f"No Kafka broker answers at {self._city.kafka.bootstrap}; "
                "start one with `nowcast broker`, or set kafka.bootstrap."
            ) from None


class Producer:
    def __init__(self, broker: Broker, producer: kafka.KafkaProducer) -> None:
        self._broker, self._producer = broker, producer
        self._unconfirmed: list[Any] = []

    def send(self, name: str, value: bytes, **options: Any) -> None:
        self._unconfirmed.append(self._producer.send(self._broker.topic(name), value, **options))

    def confirm(self) -> None:
        """Wait until the broker has everything that was sent. A flush alone would hide a failed send."""
        self._producer.flush()
        sent, self._unconfirmed = self._unconfirmed, []
        for future in sent:
            future.get()
