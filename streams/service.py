"""The shape of a long-running service."""

import signal
import time
from abc import ABC, abstractmethod
from typing import Any

import kafka

from nowcast.errors import NowcastError
from nowcast.logs import log
from nowcast.monitoring import Monitor

WAIT_MS = 5000  # for one request to the broker
_STOP_SECONDS = 10
PASSING_ERRORS = (
    kafka.errors.RetriableError,
    kafka.errors.CommitFailedError,
    kafka.errors.RebalanceInProgressError,
    kafka.errors.IllegalGenerationError,
    kafka.errors.UnknownMemberIdError,
)


class Service(ABC):
    """Subclasses must lose nothing if they are killed at any point."""

    consumer: kafka.KafkaConsumer
    _stopping = False

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor

    def run(self) -> None:
        """Step until told to stop, finishing the step that is under way."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._stop)
        try:
            while not self._stopping:
                self.step()
                self.monitor.beat()
        except kafka.errors.AuthorizationError as error:
            raise NowcastError(f"Kafka refused access ({error}); grant it to this user.") from None
        finally:
            self.close()
            signal.alarm(0)

    def close(self) -> None:
        self.consumer.close(autocommit=False, timeout_ms=WAIT_MS)

    @abstractmethod
    def step(self) -> None:
        """Poll once, and do all that follows from it."""

    def poll(self, timeout_ms: int, max_records: int | None = None) -> dict[kafka.TopicPartition, list[Any]]:
        """Nothing, while the broker is away. kafka-python mostly waits for it, but sometimes raises."""
        try:
            return dict(self.consumer.poll(timeout_ms=timeout_ms, max_records=max_records))
        except PASSING_ERRORS as error:
            log.warning("A poll has to wait.", cause=type(error).__name__)
            time.sleep(timeout_ms / 1000)
            return {}

    def commit(self, offsets: dict[kafka.TopicPartition, kafka.OffsetAndMetadata] | None = None) -> bool:
        """Whether it worked. If not, a later commit makes up for it, or the messages are read again."""
        try:
            self.consumer.commit(offsets, timeout_ms=WAIT_MS)
        except PASSING_ERRORS as error:
            log.warning("A commit has to wait.", cause=type(error).__name__)
            return False
        return True

    def lag(self) -> dict[kafka.TopicPartition, int]:
        """The unread messages of each partition, as of its last fetch."""
        lags = {}
        for partition in self.consumer.assignment():
            try:
                end, position = (
                    self.consumer.highwater(partition),
                    self.consumer.position(partition, timeout_ms=0),
                )
            except (*PASSING_ERRORS, kafka.errors.IllegalStateError):
                continue
            if end is not None and position is not None:
                lags[partition] = max(0, end - position)
        return lags

    def _stop(self, *_: object) -> None:
        self._stopping = True
        signal.alarm(_STOP_SECONDS)  # ends the process if the step is waiting for a broker that is away
