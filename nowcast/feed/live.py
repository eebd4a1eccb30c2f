"""All that follows from a frame. The worker calls this with Kafka as its outlet, and the demo with none."""

import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, Protocol

import orjson

from nowcast.feed.crowding import CrowdWatcher
from nowcast.feed.messages import encode_alert, encode_forecast
from nowcast.feed.metrics import WorkerMetrics
from nowcast.feed.people import is_recalibrated
from nowcast.feed.reader import NEAR_HORIZONS
from nowcast.feed.readings import fits
from nowcast.feed.rolling import BASELINE, RollingForecast
from nowcast.feed.scoring import Scorer
from nowcast.frames.derive import Frames
from nowcast.frames.grids import Forecast
from nowcast.hours import DAY_HOURS, time_of
from nowcast.lifecycle.ledger import Heartbeat, Report, summarise
from nowcast.logs import log
from nowcast.models.history import History
from nowcast.models.protocol import MAX_HORIZON

DRIFT_SCHEMA = "nowcast.drift/1"
_HEARTBEAT_INTERVAL = timedelta(seconds=20)
_FILLED_HOURS = 3 * DAY_HOURS


class Outlet(Protocol):
    def send(self, name: str, value: bytes, **options: Any) -> None: ...

    def confirm(self) -> None: ...


class Live:
    """Messages are confirmed before the store marks a step done: a kill repeats some, and loses none."""

    def __init__(
        self,
        frames: Frames,
        outlet: Outlet | None = None,
        metrics: WorkerMetrics | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._outlet, self._clock = outlet, clock
        self.metrics = metrics or WorkerMetrics()
        self._work_on(RollingForecast(frames))
        self._stored = frames.store.counts.closed_hours()
        self._heartbeat: Heartbeat | None = None
        said = frames.store.forecasts.read(self._stored.stop)
        self._outdated = said is not None and not fits(said, frames)  # the coming day's forecast
        self.last: int | None = None  # the latest closed hour that has been dealt with
        if report := self._scorer.ledger.latest():
            self._show(report)
            self.last = report.hour
            self.metrics.last_forecast(report.hour + 1, (report.written or self._now()).timestamp())
        self.metrics.crowds((), self._watcher.active())
        if self._stored:
            self.recent.reload(report.hour if report and report.hour in self._stored else self._stored[-1])

    def take(
        self, hour: int, minutes: int = 60, behind: bool = False, closed_at: float | None = None
    ) -> Report | None:
        """The store has `minutes` of `hour`. With later hours waiting `behind` it, only the least is done."""
        closed = hour if minutes == 60 else hour - 1
        if closed not in self._stored:
            self._stored = self._frames.store.counts.closed_hours()
        if closed not in self._stored:
            if minutes == 60:
                log.warning("a frame on the topic is not in the store", time=time_of(hour).isoformat())
            return None
        if minutes < 60:
            if self.last is None or self.last < closed:
                self.take(closed, behind=behind)
            if self.last == closed and not behind:
                self._refresh(hour, minutes)
            return None
        if self._scorer.ledger.read(hour):
            self.recent.revise()  # for later forecasts; what was said at the time stands
            return None
        for skipped in range(hour if self.last is None else self.last + 1, hour)[-_FILLED_HOURS:]:
            if skipped in self._stored:
                self._close(skipped, behind=True)
        return self._close(hour, behind, closed_at)

    def look_around(self) -> None:
        """Take in what no message tells of: frames from files, a new calibration, an edited calendar."""
        self.recent.follow_calendar()
        seen, self._stored = self._stored, self._frames.store.counts.closed_hours()
        if not seen or seen != self._stored:
            return  # the store is still being written
        self._outdated |= self._recalibrate(seen[-1]) or self.recent.revise()
        if self.last is None or self.last < seen[-1]:
            self.take(seen[-1])
        elif self._outdated:
            log.info("the frames have changed; forecasting again")
            self._publish(self.recent.advance(seen[-1]), MAX_HORIZON)
            if running := self.recent.running(seen.stop):
                self._publish(running, NEAR_HORIZONS)
        self._outdated = False

    def beat(self) -> None:
        """Tell `status` and Prometheus how the models stand."""
        models, last = self.models, self._heartbeat
        heartbeat = Heartbeat(
            time=self._now(),
            serving=served.version if (served := models.champion) else BASELINE,
            standing=models.standing,
            refusal=models.refusal,
            registry_fault=models.registry_fault,
            calendar_fault=self.recent.calendar_fault,
        )
        if last and last.serving != heartbeat.serving:
            self.metrics.swaps.inc()
            log.info("model swapped", previous=last.serving, version=heartbeat.serving)
        self.metrics.serving(models)
        same = last and heartbeat.model_copy(update={"time": last.time}) == last
        if not (last and same and heartbeat.time - last.time < _HEARTBEAT_INTERVAL):
            self._scorer.ledger.beat(heartbeat)
            self._heartbeat = heartbeat

    def stop(self) -> None:
        """Tell `status` and the map at once, rather than by silence."""
        if self._heartbeat:
            self._scorer.ledger.beat(self._heartbeat.model_copy(update={"stopped": True}))

    def _work_on(self, rolling: RollingForecast) -> None:
        self._rolling, self._frames = rolling, rolling.frames
        self.models, self.recent = rolling.models, rolling.recent
        self._scorer = Scorer(rolling.frames, rolling.zones, rolling.models)
        self._watcher = CrowdWatcher(rolling.frames, rolling.zones)

    def _recalibrate(self, closed: int) -> bool:
        """Nothing that was read or loaded under the old calibration goes on."""
        if not is_recalibrated(self._frames):
            return False
        rolling = RollingForecast(Frames(self._frames.city))
        rolling.recent.reload(closed)
        rolling.models.follow()
        self._work_on(rolling)
        return True

    def _close(self, hour: int, behind: bool, closed_at: float | None = None) -> Report:
        history = self.recent.advance(hour)
        forecasts = self._frames.store.forecasts
        if not forecasts.read(history.end):
            # The next hour goes out first: the whole day takes many times as long.
            forecast = self._rolling.issue(history, NEAR_HORIZONS if behind else 1)
            self._send_forecast(forecast)
            if not behind:
                if closed_at:
                    self.metrics.latency.observe(max(self._clock() - closed_at, 0))
                first, forecast = forecast, self._rolling.issue(history, MAX_HORIZON)
                self._send_forecast(forecast, skip=first.model_version == forecast.model_version)
            self._finish(forecast, history)

        report = self._scorer.report(history)
        report.written = self._now()
        self._announce_drift(report)
        self._scorer.keep(report)
        self._scorer.shadow(history)
        if self.last is None or hour > self.last:
            self.last = hour
            self._show(report)
        return report

    def _refresh(self, hour: int, minutes: int) -> None:
        if self._frames.store.forecasts.read(hour, minutes):
            return
        if history := self.recent.running(hour, minutes):
            self._publish(history, NEAR_HORIZONS)

    def _publish(self, history: History, horizons: int) -> None:
        forecast = self._rolling.issue(history, horizons)
        self._send_forecast(forecast)
        self._finish(forecast, history)

    def _send_forecast(self, forecast: Forecast, skip: int = 0) -> None:
        keys = (time_of(hour).isoformat() for hour in forecast.hours)
        messages = zip(keys, encode_forecast(self._frames.city, forecast), strict=True)
        self._send("forecasts", islice(messages, skip, None))

    def _finish(self, forecast: Forecast, history: History) -> None:
        alerts = self._watcher.check(forecast, history)
        self._send("alerts", ((alert.id, encode_alert(self._frames.city, alert)) for alert in alerts))
        self._watcher.save()
        self._frames.store.forecasts.write(forecast)
        self.metrics.crowds(alerts, self._watcher.active())
        self.metrics.published(forecast, self._clock())

    def _announce_drift(self, report: Report) -> None:
        past = self._scorer.past(report.hour)
        before = past[max(past)].drift_since if past else None
        since = report.drift_since or before
        if since is None or report.drift_since == before:
            return
        state = "started" if report.drift_since else "ended"
        message = {
            "schema": DRIFT_SCHEMA,
            "city": self._frames.city.name,
            "time": time_of(report.hour),
            "state": state,
            "since": since,
            "findings": [finding.model_dump() for finding in report.findings],
            "flags": self._frames.flags,
        }
        self._send("drift", [(since.isoformat(), orjson.dumps(message))])
        self.metrics.episodes.inc(state == "started")
        log.warning(f"drift {state}", findings=[f"{one.area}: {one.detail}" for one in report.findings[:5]])

    def _show(self, report: Report) -> None:
        past = self._scorer.past(report.hour + 1)
        day = summarise(one for hour, one in past.items() if hour > report.hour - DAY_HOURS)
        self.metrics.reported(report, day, self._scorer.drift.scores)

    def _send(self, topic: str, messages: Iterable[tuple[str, bytes]]) -> None:
        if self._outlet is not None:
            for key, value in messages:
                self._outlet.send(topic, value, key=key.encode())
            self._outlet.confirm()

    def _now(self) -> datetime:
        return datetime.fromtimestamp(self._clock(), UTC)
