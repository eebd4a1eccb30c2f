"""Reads the frames topic into `Live`, while a thread follows the registry."""

import threading
import time
from datetime import datetime
from typing import Any

from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.feed.live import Live
from nowcast.feed.messages import decode_frame
from nowcast.feed.metrics import WorkerMetrics
from nowcast.frames.derive import Frames
from nowcast.hours import hour_of
from nowcast.monitoring import Monitor, log
from streams.clients import Broker
from streams.service import Service

FOLLOW_SECONDS = 5
_FIRST_FOLLOW_SECONDS = 30
_BATCH = 24


class Worker(Service):
    def __init__(self, city: City, monitor: Monitor) -> None:
        self.monitor = monitor
        broker = Broker(city)
        self._live = Live(Frames(city), broker.producer(), WorkerMetrics(monitor.registry))
        self.consumer = broker.consumer("worker")
        [self._frames] = broker.partitions("frames")
        self.consumer.assign([self._frames])
        self._beaten = self._looked = time.monotonic()

        followed = threading.Event()
        threading.Thread(target=self._follow, args=[followed], name="registry", daemon=True).start()
        if not followed.wait(_FIRST_FOLLOW_SECONDS):
            self._live.models.restore()
        self._live.beat()

    def step(self) -> None:
        messages = self.consumer.poll(timeout_ms=200, max_records=_BATCH).get(self._frames, [])
        frames = [frame for message in messages if (frame := _read(message))]
        unread = (
            max((self.consumer.highwater(self._frames) or 0) - messages[-1].offset - 1, 0) if messages else 0
        )
        for index, (hour, minutes, sent) in enumerate(frames):
            self._live.metrics.lag.set(unread + len(frames) - index)
            # A running frame is outdated by its own hour's close too.
            overtaken = any(
                (later, 0) > (hour, minutes - 60) for later, full, _ in frames[index + 1 :] if full == 60
            )
            self._live.take(hour, minutes, overtaken or unread > _BATCH, sent)
            self._beat()
        self._live.metrics.lag.set(unread)
        if messages:
            self.consumer.commit()
            self._looked = time.monotonic()
        elif time.monotonic() - self._looked > FOLLOW_SECONDS:
            self._live.look_around()
            self._looked = time.monotonic()
        self._beat()

    def _beat(self) -> None:
        self.monitor.beat()
        if time.monotonic() - self._beaten > 2:
            self._live.beat()
            self._beaten = time.monotonic()

    def _follow(self, followed: threading.Event) -> None:
        while True:
            try:
                self._live.models.follow()
            except Exception:  # were this thread to end, no alias move would ever be seen
                log.exception("following the registry failed")
            followed.set()
            time.sleep(FOLLOW_SECONDS)


def _read(message: Any) -> tuple[int, int, float] | None:
    """A frame's hour and minutes, and when it was sent."""
    try:
        frame: dict[str, Any] = decode_frame(message.value)
        return hour_of(datetime.fromisoformat(frame["time"])), int(frame["minutes"]), message.timestamp / 1000
    except (NowcastError, ValueError, TypeError, KeyError, AttributeError):
        log.warning("skipped a message that is not a frame", offset=message.offset)
        return None
