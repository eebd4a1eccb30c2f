"""An hour's report: how the forecasts of it turned out, and whether the city has drifted."""

import numpy as np

from nowcast.arrays import Floats
from nowcast.city.zones import ZoneMap
from nowcast.feed.areas import drift_areas
from nowcast.feed.drift import MEMORY_HOURS, DriftJudge, Said
from nowcast.feed.metrics import BASELINES, SCORED_HORIZONS
from nowcast.feed.readings import fits
from nowcast.frames.derive import Frames
from nowcast.lifecycle.ledger import Ledger, Report, Trial
from nowcast.lifecycle.package import RefusedError
from nowcast.lifecycle.serving import Serving
from nowcast.lifecycle.shadow import baseline_forecast, scorable, score_together
from nowcast.models.history import History
from nowcast.models.issuer import Prediction


class Scorer:
    def __init__(self, frames: Frames, zones: ZoneMap, models: Serving) -> None:
        self._frames, self._models = frames, models
        self.ledger = Ledger(frames.store.files)
        self.drift = DriftJudge(frames.city.drift, drift_areas(frames.city.grid, zones))
        self._reports: dict[int, Report | None] = {}
        self._shadow: tuple[int, str, Floats] | None = None

    def past(self, hour: int) -> dict[int, Report]:
        """The reports that drift looks back on from `hour`."""
        self._reports = {
            earlier: self._reports[earlier] if earlier in self._reports else self.ledger.read(earlier)
            for earlier in range(hour - MEMORY_HOURS, hour)
        }
        return {earlier: report for earlier, report in self._reports.items() if report}

    def report(self, history: History) -> Report:
        """On the last hour of `history`. Outages, bad periods and partial frames are left out."""
        report = Report(hour=history.end - 1)
        truth, past = scorable(self._frames, history, report.hour), self.past(report.hour)
        if len(history) == 1 or np.isnan(truth).all():
            self.drift.carry(report, past)
            return report
        said = self._score(report, history.until(report.hour), truth)
        floor = self._frames.floor() * self._frames.factors(range(report.hour, history.end))[0]
        self.drift.judge(report, history, floor, said, past)
        return report

    def keep(self, report: Report) -> None:
        self.ledger.write(report)
        self._reports[report.hour] = report

    def shadow(self, history: History) -> None:
        """The challenger forecasts the next hour too, for nobody but `report`."""
        self._shadow = None
        if challenger := self._models.challenger:
            try:
                self._shadow = history.end, challenger.version, challenger.issue(history, 1).value[0]
            except RefusedError as error:
                self._models.refuse(challenger, error)

    def _score(self, report: Report, before: History, truth: Floats) -> Said | None:
        predictions = {}
        for horizon in SCORED_HORIZONS:
            said = self._frames.store.forecasts.read(report.hour + 1 - horizon)
            if said and fits(said, self._frames):
                predictions[horizon] = Prediction(said.value, said.lower, said.upper)
                report.served[horizon] = predictions[horizon].scores(truth, horizon)
                report.model_version = report.model_version or (said.model_version if horizon == 1 else None)
        if report.model_version is None:
            return None
        served = predictions[1].value[0]
        baselines = {name: baseline_forecast(name, before) for name in BASELINES}
        report.baselines = score_together(np.where(np.isnan(served), np.nan, truth), **baselines)
        if self._shadow and self._shadow[0] == report.hour:
            _, version, shadowed = self._shadow
            scores = score_together(
                truth, champion=served, challenger=shadowed, seasonal=baselines["seasonal"]
            )
            report.trial = Trial(versions=(report.model_version, version), **scores)
        champion = self._models.champion
        if champion is None or champion.version != report.model_version:
            return None
        return Said(predictions[1], baselines["persistence"], champion.model.card.validation["mae"])
