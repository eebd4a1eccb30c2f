"""A city's topics, and Kafka clients set up the one way that every loop needs."""

import logging
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import kafka

from nowcast.city.feeds import Kafka
from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.records.messages import MAX_MESSAGE_BYTES

_DAY_MS = 86_400_000
_FOREVER_MS = 2**31 - 1
_CONNECT_MS = 10_000
_UNCONFIRMED_BYTES = 64 * 2**20
_TOPICS = ("signalling", "weather", "partials", "frames", "forecasts", "drift", "alerts", "dead-letters")


class Broker:
    """Creates the city's topics where they are missing."""

    def __init__(self, city: City) -> None:
        self._city = city
        self._settings: dict[str, Any] = {
            "bootstrap_servers": city.kafka.bootstrap.split(","),
            "bootstrap_timeout_ms": _CONNECT_MS,
            "reconnect_backoff_max_ms": 2000,
            **_security(city.kafka),
        }
        with self.explaining(), closing(kafka.KafkaAdminClient(**self._settings)) as admin:
            self._create_topics(admin)

    def topic(self, name: str) -> str:
        return f"nowcast.{self._city.name}.{name}"

    def producer(self, patient: bool = True) -> "Producer":
        """A patient producer waits for a broker that is away; any other gives up after two minutes."""
        patience = {"delivery_timeout_ms": _FOREVER_MS, "max_block_ms": _FOREVER_MS} if patient else {}
        return Producer(
            self,
            kafka.KafkaProducer(**self._settings, **patience, acks="all", max_request_size=MAX_MESSAGE_BYTES),
        )

    def consumer(self, group: str | None, **options: Any) -> kafka.KafkaConsumer:
        return kafka.KafkaConsumer(
            **self._settings,
            group_id=group and self.topic(group),
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            session_timeout_ms=6000,
            heartbeat_interval_ms=1000,
            **options,
        )

    def partitions(self, name: str) -> list[kafka.TopicPartition]:
        with closing(self.consumer(None)) as consumer:
            numbers = sorted(consumer.partitions_for_topic(self.topic(name)))
        return [kafka.TopicPartition(self.topic(name), number) for number in numbers]

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn the client's errors into one line. It tells why it cannot connect only in its log."""
        causes, library = _Causes(), logging.getLogger("kafka")
        library.addHandler(causes)
        try:
            yield
        except (kafka.errors.KafkaTimeoutError, kafka.errors.KafkaConnectionError):
            raise NowcastError(causes.explain(self._city.kafka.bootstrap)) from None
        except kafka.errors.KafkaError as error:
            raise NowcastError(
                f"Kafka refused a request ({type(error).__name__}); check this user's rights "
                f"to the topics and groups {self.topic('*')}, and the broker's log."
            ) from None
        finally:
            library.removeHandler(causes)

    def _create_topics(self, admin: kafka.KafkaAdminClient) -> None:
        existing = set(admin.list_topics())
        for name in _TOPICS:
            if self.topic(name) not in existing:
                partitions = self._city.kafka.partitions if name == "signalling" else 1
                configs = {key: str(value) for key, value in self._topic_settings(name).items()}
                with suppress(kafka.errors.TopicAlreadyExistsError):  # another service was quicker
                    admin.create_topics(
                        {self.topic(name): {"num_partitions": partitions, "configs": configs}}
                    )
        if missing := [self.topic(name) for name in _TOPICS if self.topic(name) not in existing]:
            admin.wait_for_topics(missing)

    def _topic_settings(self, name: str) -> dict[str, object]:
        # By the broker's clock, so that a producer's old stamps do not get its messages deleted at once.
        settings = {"max.message.bytes": MAX_MESSAGE_BYTES, "message.timestamp.type": "LogAppendTime"}
        if name == "signalling":  # kept briefly, as it may hold device ids; only a closed segment is deleted
            kept_ms = _DAY_MS + self._city.kafka.lateness_minutes * 60_000
            return {**settings, "retention.ms": kept_ms, "segment.ms": _DAY_MS // 24}
        if name == "partials":
            return {
                **settings,
                "cleanup.policy": "compact,delete",
                "retention.ms": 7 * _DAY_MS,
                "segment.ms": _DAY_MS // 4,
                "min.compaction.lag.ms": _DAY_MS // 24,
            }
        return settings


class Producer:
    def __init__(self, broker: Broker, producer: kafka.KafkaProducer) -> None:
        self._broker, self._producer = broker, producer
        self._unconfirmed: list[Any] = []
        self._unconfirmed_bytes = 0

    def send(self, name: str, value: bytes, **options: Any) -> None:
        self._unconfirmed.append(self._producer.send(self._broker.topic(name), value, **options))
        self._unconfirmed_bytes += len(value) + 1000
        if self._unconfirmed_bytes > _UNCONFIRMED_BYTES:
            self.confirm()

    def confirm(self) -> None:
        """Wait until the broker has everything that was sent. A flush alone would hide a failed send."""
        sent, self._unconfirmed, self._unconfirmed_bytes = self._unconfirmed, [], 0
        for future in sent:
            future.get()

    def close(self) -> None:
        self._producer.close(timeout=1)


class _Causes(logging.Handler):
    _login_failed = _certificate_refused = _tls_failed = False

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        self._login_failed |= "SaslAuthenticationFailed" in message or "UnsupportedSasl" in message
        self._certificate_refused |= bool(re.search(r"_ALERT_\w*(CERTIFICATE|UNKNOWN_CA)", message))
        self._tls_failed |= "[SSL" in message

    def explain(self, address: str) -> str:
        if self._login_failed:
            return (
                f"Kafka at {address} refused the login; check NOWCAST_KAFKA_USERNAME, "
                "NOWCAST_KAFKA_PASSWORD and kafka.sasl_mechanism."
            )
        if self._certificate_refused:
            return (
                f"Kafka at {address} wants a client certificate that it trusts; "
                "check kafka.cert_file and kafka.key_file."
            )
        if self._tls_failed:
            return f"TLS to Kafka at {address} failed; check kafka.ca_file and the broker's host name."
        return (
            f"No Kafka broker answers at {address}; start one with `nowcast broker`, "
            "or check kafka.bootstrap and kafka.security_protocol."
        )


def _security(settings: Kafka) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": settings.security_protocol}
    if "SSL" in settings.security_protocol:
        try:
            context = options["ssl_context"] = ssl.create_default_context(cafile=settings.ca_file)
            if settings.cert_file:
                key_password = os.environ.get("NOWCAST_KAFKA_KEY_PASSWORD", "")
                context.load_cert_chain(settings.cert_file, settings.key_file, key_password)
        except ssl.SSLError:
            raise NowcastError(
                "kafka.ca_file, cert_file or key_file cannot be read; save them as PEM, "
                "name the certificate's own key, "
                "and put the key's password, if it has one, in NOWCAST_KAFKA_KEY_PASSWORD."
            ) from None
    if "SASL" in settings.security_protocol:
        username, password = (os.environ.get(f"NOWCAST_KAFKA_{name}") for name in ("USERNAME", "PASSWORD"))
        if not (username and password):
            raise NowcastError("SASL needs a login; set NOWCAST_KAFKA_USERNAME and NOWCAST_KAFKA_PASSWORD.")
        if "SCRAM" in settings.sasl_mechanism:  # RFC 5802 asks for this, and kafka-python leaves it out
            username = username.replace("=", "=3D").replace(",", "=2C")
        options |= {
            "sasl_mechanism": settings.sasl_mechanism,
            "sasl_plain_username": username,
            "sasl_plain_password": password,
        }
    return options
