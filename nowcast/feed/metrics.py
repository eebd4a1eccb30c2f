"""The worker's Prometheus metrics. No label names a cell, zone or version, so the series never multiply."""

import math
from collections import Counter as Tally
from collections.abc import Iterable, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from nowcast.feed.crowding import KINDS, Alert, Kind
from nowcast.feed.drift import SIGNALS
from nowcast.feed.rolling import FLAGS
from nowcast.frames.grids import Forecast
from nowcast.lifecycle.ledger import Report, Signal, Summary
from nowcast.lifecycle.serving import Serving
from nowcast.models.scores import Scores

SCORED_HORIZONS = (1, 2)
BASELINES = ("persistence", "seasonal")
_LATENCY_BUCKETS = (0.05, 0.1, 0.25, 0.5, 0.75, 1, 2, 5, 10, 30, 60)


class WorkerMetrics:
    def __init__(self, registry: CollectorRegistry | None = None) -> None:
        self.registry = registry or CollectorRegistry()
        gauge = self._gauge
        self._issued = Counter("nowcast_forecasts", "Forecasts after a closed hour.", registry=self.registry)
        self._refreshed = Counter(
            "nowcast_forecast_refreshes", "Forecasts inside the hour.", registry=self.registry
        )
        self.latency = Histogram(
            "nowcast_forecast_latency_seconds",
            "From a closed frame on its topic to the next hour's forecast on its own.",
            buckets=_LATENCY_BUCKETS,
            registry=self.registry,
        )
        self.lag = gauge("consumer_lag_messages", "Frames that wait to be read.")
        self._hour = gauge("forecast_hour_timestamp_seconds", "The start of horizon 1, in the data's time.")
        self._published = gauge("forecast_published_timestamp_seconds", "When the last forecast went out.")
        self._flags = gauge("forecast_flag", "1 if the last forecast has the flag.", flag=FLAGS)

        self._error = gauge("forecast_mae", "MAE on the last frame.", horizon=SCORED_HORIZONS)
        self._baseline_error = gauge("baseline_mae", "Next-hour MAE on the last frame.", baseline=BASELINES)
        self._challenger_error = gauge("challenger_mae", "The challenger's MAE on the last frame.")
        self._validation_error = gauge("validation_mae", "The served model's MAE on its validation hours.")
        self._coverage = gauge("forecast_coverage_ratio", "What the 80% intervals held, over a day.")
        self._skill = gauge("forecast_skill_ratio", "1 - MAE / persistence's MAE, over a day.")

        self.episodes = Counter("nowcast_drift_episodes", "Times that drift began.", registry=self.registry)
        self._drifting = gauge("drift_active", "1 while the signal drifts anywhere.", signal=SIGNALS)
        self._drift_areas = gauge("drift_areas", "Areas in which the signal drifts.", signal=SIGNALS)
        self._drift_score = gauge(
            "drift_score", "The worst area's score; 1 is the threshold.", signal=SIGNALS
        )

        self.swaps = Counter("nowcast_model_swaps", "Changes of the served model.", registry=self.registry)
        self._version = gauge("model_version", "The version that serves; 0 is a baseline.")
        self._challenger = gauge("challenger_version", "The version in the shadow; 0 is none.")
        self._pinned = gauge("model_pinned", "1 while a person's choice holds the champion alias.")
        self._refused = gauge("model_refused", "1 while the registry's champion cannot serve.")
        self._registry_up = gauge("registry_up", "1 if MLflow answered the last request.")
        self._trained = gauge("model_trained_timestamp_seconds", "The end of the newest version's data.")

        self._crowds = gauge("crowd_episodes", "Open crowd alerts.", kind=KINDS)
        self._alerts = Counter(
            "nowcast_crowd_alerts", "Crowd alerts raised.", ["kind"], registry=self.registry
        )
        for kind in KINDS:
            self._alerts.labels(kind)

    def published(self, forecast: Forecast, at: float) -> None:
        (self._refreshed if forecast.minutes else self._issued).inc()
        self.last_forecast(forecast.hour, at)
        for flag in FLAGS:
            self._flags.labels(flag).set(flag in forecast.flags)

    def last_forecast(self, hour: int, at: float) -> None:
        self._hour.set(hour * 3600)
        self._published.set(at)

    def reported(self, report: Report, day: Summary, drift_scores: Mapping[Signal, float]) -> None:
        for horizon in SCORED_HORIZONS:
            _set(self._error.labels(horizon), report.served.get(horizon, Scores()).mae)
        for name in BASELINES:
            _set(self._baseline_error.labels(name), report.baselines.get(name, Scores()).mae)
        _set(self._challenger_error, report.trial.challenger.mae if report.trial else None)
        _set(self._coverage, day.coverage)
        _set(self._skill, day.skill)
        areas = Tally(finding.signal for finding in report.findings)
        for signal in SIGNALS:
            self._drifting.labels(signal).set(areas[signal] > 0)
            self._drift_areas.labels(signal).set(areas[signal])
            self._drift_score.labels(signal).set(drift_scores[signal])

    def crowds(self, begun: Iterable[Alert], active: Mapping[Kind, int]) -> None:
        for alert in begun:
            self._alerts.labels(alert.kind).inc()
        for kind, count in active.items():
            self._crowds.labels(kind).set(count)

    def serving(self, models: Serving) -> None:
        champion, challenger = models.champion, models.challenger
        self._version.set(int(champion.version) if champion else 0)
        self._challenger.set(int(challenger.version) if challenger else 0)
        _set(self._validation_error, champion.model.card.validation["mae"] if champion else None)
        self._pinned.set(models.standing.pinned)
        self._refused.set(models.refusal is not None)
        self._registry_up.set(models.registry_fault is None)
        _set(self._trained, models.newest_data_end and models.newest_data_end * 3600)

    def _gauge(self, name: str, meaning: str, **labels: Iterable[object]) -> Gauge:
        """Every series is there from the start, as NaN."""
        gauge = Gauge(f"nowcast_{name}", meaning, list(labels), registry=self.registry)
        for series in [gauge.labels(value) for values in labels.values() for value in values] or [gauge]:
            series.set(math.nan)
        return gauge


def _set(gauge: Gauge, value: float | None) -> None:
    gauge.set(math.nan if value is None else value)
