"""Issuing a forecast: by the champion, or by a baseline while there is none."""

from itertools import compress

import numpy as np

from nowcast.city.zones import load_zones
from nowcast.errors import NowcastError
from nowcast.feed.readings import zone_bounds
from nowcast.feed.recent import Recent
from nowcast.frames.derive import Frames
from nowcast.frames.grids import Forecast
from nowcast.inputs import stored_hours
from nowcast.lifecycle.package import RefusedError
from nowcast.lifecycle.serving import Serving
from nowcast.models.baselines import best_baseline
from nowcast.models.history import History
from nowcast.models.issuer import Issuer, Prediction
from nowcast.models.protocol import MAX_HORIZON
from nowcast.models.table import create

BASELINE = "baseline"
FLAGS = (BASELINE, "champion-refused", "no-weather", "missing-frame")
_STALE_WEATHER_HOURS = 3


class RollingForecast:
    def __init__(self, frames: Frames) -> None:
        self.frames = frames
        self.zones, self.recent = load_zones(frames.city), Recent(frames)
        self.models = Serving(frames, lambda: self.recent.history)
        self._baselines: dict[str, Issuer] = {}

    def issue(self, history: History, horizons: int) -> Forecast:
        if not 1 <= horizons <= MAX_HORIZON:
            raise NowcastError(f"Forecasts reach 1 to {MAX_HORIZON} hours ahead, not {horizons}.")
        name, version, prediction = self._predict(history, horizons)
        conditions = (
            version == BASELINE,
            self.models.refusal is not None,
            np.isnan(history.weather[-_STALE_WEATHER_HOURS:]).all(),
            np.isnan(history.values[-1]).all(),
        )
        seen = 0 if history.running is None else len(history.running)
        return Forecast(
            hour=history.end,
            minutes=seen * self.frames.city.signalling.slot_minutes,
            value=prediction.value,
            lower=prediction.lower,
            upper=prediction.upper,
            hidden=self.frames.hides(prediction.value, history.end),
            unit=self.frames.unit,
            model=name,
            model_version=version,
            flags=(*self.frames.flags, *compress(FLAGS, conditions)),
            zone_bounds=zone_bounds(self.zones, prediction),
        )

    def _predict(self, history: History, horizons: int) -> tuple[str, str, Prediction]:
        while served := self.models.champion:
            try:
                return served.model.card.name, served.version, served.issue(history, horizons)
            except RefusedError as error:
                self.models.refuse(served, error)
        name = best_baseline(history)
        if name not in self._baselines:
            self._baselines[name] = Issuer(create(name))
        return name, BASELINE, self._baselines[name].issue(history, horizons)


def forecast_now(frames: Frames, horizons: int) -> Forecast:
    """What the worker would publish after the last stored frame."""
    rolling = RollingForecast(frames)
    history = rolling.recent.reload(stored_hours(frames)[-1])
    rolling.models.follow(shadow=False)
    return rolling.issue(rolling.recent.running(history.end) or history, horizons)
