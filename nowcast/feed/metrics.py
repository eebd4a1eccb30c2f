"""The worker's Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge

from nowcast.frames.grids import Forecast
from nowcast.models.scores import Scores


class WorkerMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self._issued = Counter("nowcast_forecasts", "Forecasts published.", registry=registry)
        self._hour = Gauge(
            "nowcast_forecast_hour_timestamp_seconds", "Start of horizon 1.", registry=registry
        )
        self._version = Gauge("nowcast_model_version", "Version served; 0 is a baseline.", registry=registry)
        self._error = Gauge("nowcast_forecast_mae", "MAE on the last frame.", ["horizon"], registry=registry)

    def published(self, forecast: Forecast) -> None:
        self._issued.inc()
        self._hour.set(forecast.hour * 3600)
        self._version.set(int(forecast.model_version) if forecast.model_version.isdigit() else 0)

    def scored(self, scores: dict[int, Scores]) -> None:
        for horizon, score in scores.items():
            self._error.labels(horizon).set(float("nan") if score.mae is None else score.mae)
