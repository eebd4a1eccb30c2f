"""For every frame that closes: score what was said about it, and publish the hours after it."""

from datetime import datetime

from prometheus_client import start_http_server

from nowcast.city.file import City
from nowcast.feed.messages import decode_frame, encode_forecast
from nowcast.feed.metrics import WorkerMetrics
from nowcast.feed.rolling import RollingForecast
from nowcast.frames.derive import Frames
from nowcast.hours import hour_of, time_of
from nowcast.lifecycle.registry import Registry
from streams.clients import Broker
from streams.service import Service

_HORIZONS = 2


class Worker(Service):
    def __init__(self, city: City, metrics_port: int) -> None:
        self._city, self._frames, self._registry = city, Frames(city), Registry(city)
        self._rolling, self._metrics = RollingForecast(self._frames), WorkerMetrics()
        start_http_server(metrics_port, "127.0.0.1", self._metrics.registry)
        broker = Broker(city)
        self._producer, self.consumer = broker.producer(), broker.consumer("worker")
        self.consumer.assign(broker.partitions("frames"))

    def step(self) -> None:
        for messages in self.consumer.poll(timeout_ms=200, max_records=10).values():
            self._follow_champion()
            for message in messages:
                self._take_frame(hour_of(datetime.fromisoformat(str(decode_frame(message.value)["time"]))))
            self.consumer.commit()

    def _follow_champion(self) -> None:
        version = self._registry.aliased()
        if version and version != self._rolling.version:
            self._rolling.serve(self._registry.load(version))

    def _take_frame(self, hour: int) -> None:
        history = self._rolling.advance(hour)
        if self._frames.store.forecasts.read(history.end):
            return  # a revision: what was said at the time stands
        self._metrics.scored(self._rolling.score(history))
        forecast = self._rolling.issue(history, _HORIZONS)
        for valid, message in zip(forecast.hours, encode_forecast(self._city, forecast), strict=True):
            self._producer.send("forecasts", message, key=time_of(valid).isoformat().encode())
        self._producer.confirm()  # before the store, which marks the hour as done
        self._frames.store.forecasts.write(forecast)
        self._metrics.published(forecast)
