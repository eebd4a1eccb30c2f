"""The shape of a long-running service."""

import signal
from abc import ABC, abstractmethod

import kafka


class Service(ABC):
    consumer: kafka.KafkaConsumer
    _stopping = False

    def run(self) -> None:
        """Step until told to stop, finishing the step that is under way."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._stop)
        try:
            while not self._stopping:
                self.step()
        finally:
            self.consumer.close(autocommit=False)

    @abstractmethod
    def step(self) -> None:
        """Poll once, and do all that follows from it."""

    def _stop(self, *_: object) -> None:
        self._stopping = True
