"""Reads the frames topic into `Live`, while a thread follows the registry."""

import threading
import time
from datetime import datetime
from typing import Any, NamedTuple

import nowcast.lifecycle.registry  # noqa: F401 - now, so that the first wait is not spent on loading MLflow
from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.feed.live import Live
from nowcast.feed.messages import decode_frame
from nowcast.feed.metrics import WorkerMetrics
from nowcast.frames.derive import Frames
from nowcast.hours import hour_of
from nowcast.logs import log
from nowcast.monitoring import Monitor
from streams.clients import Broker
from streams.service import Service

_FOLLOW_SECONDS = _IDLE_SECONDS = 5
_FIRST_FOLLOW_SECONDS = 30
_BATCH = 24


class _Notice(NamedTuple):
    """That the store has a frame."""

    hour: int
    minutes: int
    sent: float

    def is_overtaken_by(self, later: "_Notice") -> bool:
        return later.minutes == 60 and (later.hour, later.minutes) > (self.hour, self.minutes)


class Worker(Service):
    def __init__(self, city: City, monitor: Monitor) -> None:
        super().__init__(monitor)
        broker = Broker(city)
        self._producer = broker.producer()
        self._live = Live(Frames(city), self._producer, WorkerMetrics(monitor.registry))
        self.consumer = broker.consumer("worker")
        [self._partition] = broker.partitions("frames")
        self.consumer.assign([self._partition])

        followed = threading.Event()
        threading.Thread(target=self._follow, args=[followed], name="registry", daemon=True).start()
        if not followed.wait(_FIRST_FOLLOW_SECONDS):
            self._live.models.restore()
        self._live.beat()
        self._busy = time.monotonic()

    def step(self) -> None:
        notices, unread = self._poll()
        for index, notice in enumerate(notices):
            self._live.metrics.lag.set(unread + len(notices) - index)
            behind = unread > _BATCH or any(map(notice.is_overtaken_by, notices[index + 1 :]))
            self._live.take(notice.hour, notice.minutes, behind, notice.sent)
            self._live.beat()
        self._live.metrics.lag.set(unread)
        if notices:
            self.commit()
            self._busy = time.monotonic()
        elif time.monotonic() - self._busy > _IDLE_SECONDS:
            self._live.look_around()
            self._busy = time.monotonic()
        self._live.beat()

    def close(self) -> None:
        super().close()
        self._producer.close()
        self._live.stop()

    def _poll(self) -> tuple[list[_Notice], int]:
        """A batch, and how many messages wait behind it. One poll may bring only one large frame."""
        notices: list[_Notice] = []
        unread = 0
        while len(notices) < _BATCH:
            messages = self.poll(timeout_ms=200, max_records=_BATCH).get(self._partition)
            if not messages:
                break
            notices += filter(None, map(_read, messages))
            unread = max((self.consumer.highwater(self._partition) or 0) - messages[-1].offset - 1, 0)
            if not unread:
                break
        return notices, unread

    def _follow(self, followed: threading.Event) -> None:
        while True:
            try:
                self._live.models.follow()
            except Exception:  # were this thread to end, no alias move would ever be seen
                log.exception("following the registry failed")
            followed.set()
            time.sleep(_FOLLOW_SECONDS)


def _read(message: Any) -> _Notice | None:
    try:
        frame: dict[str, Any] = decode_frame(message.value)
        hour = hour_of(datetime.fromisoformat(frame["time"]))
        return _Notice(hour, int(frame["minutes"]), message.timestamp / 1000)
    except (NowcastError, ValueError, TypeError, KeyError, AttributeError):
        log.warning("skipped a message that is not a frame", offset=message.offset)
        return None
