"""The rolling forecast: score what was said about a frame, then forecast the hours after it."""

from dataclasses import replace

import numpy as np

from nowcast.frames.derive import Frames
from nowcast.frames.grids import Forecast
from nowcast.inputs import load_history, stored_hours
from nowcast.lifecycle.registry import Registered, Registry
from nowcast.models.baselines import best_baseline
from nowcast.models.history import LOOKBACK_HOURS, History
from nowcast.models.issuer import Issuer, Prediction
from nowcast.models.scores import Scores
from nowcast.models.table import create

BASELINE = "baseline"
SCORED_HORIZONS = (1, 2)
_STALE_WEATHER_HOURS = 3


class RollingForecast:
    """Keeps the recent frames in memory, so that an hour's cost does not depend on the store's size."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self._history: History | None = None
        self._champion: tuple[Registered, Issuer] | None = None
        self._baselines: dict[str, Issuer] = {}

    @property
    def version(self) -> str:
        return self._champion[0].version if self._champion else BASELINE

    def serve(self, champion: Registered) -> None:
        self._champion = champion, champion.model.issuer()

    def advance(self, closed: int) -> History:
        """Take in the frames up to `closed`, or a revision of that one."""
        old = self._history
        if old is None or not old.start <= closed < old.end + LOOKBACK_HOURS:
            first = max(stored_hours(self._frames).start, closed + 1 - LOOKBACK_HOURS)
            self._history = load_history(self._frames, range(first, closed + 1))
        else:
            kept = old.until(min(closed, old.end))
            new = load_history(self._frames, range(kept.end, closed + 1))
            values = np.concatenate([kept.values, new.values])
            # Weather arrives on its own topic, often after the hour's frame.
            weather = self._frames.store.weather.observed(range(kept.start, new.end))
            self._history = replace(new, start=kept.start, values=values, weather=weather).last(
                LOOKBACK_HOURS
            )
        return self._history

    def issue(self, history: History, horizons: int) -> Forecast:
        if self._champion:
            name, issuer = self._champion[0].model.card.name, self._champion[1]
        else:
            name = best_baseline(history)
            issuer = self._baselines.setdefault(name, Issuer(create(name)))
        prediction = issuer.issue(history, horizons)
        conditions = {
            BASELINE: self._champion is None,
            "no-weather": np.isnan(history.weather[-_STALE_WEATHER_HOURS:]).all(),
            "missing-frame": np.isnan(history.values[-1]).all(),
        }
        return Forecast(
            hour=history.end,
            minutes=0,
            value=prediction.value,
            lower=prediction.lower,
            upper=prediction.upper,
            hidden=prediction.value < self._frames.threshold,
            unit=self._frames.unit,
            model=name,
            model_version=self.version,
            flags=(*self._frames.flags, *(flag for flag, holds in conditions.items() if holds)),
        )

    def score(self, history: History) -> dict[int, Scores]:
        """The published forecasts of the last frame, by horizon."""
        scores = {}
        for horizon in SCORED_HORIZONS:
            said = self._frames.store.forecasts.read(history.end - horizon)
            if said and said.value.shape[1:] == history.shape and len(said.value) >= horizon:
                scores[horizon] = Prediction(said.value, said.lower, said.upper).scores(
                    history.values[-1], horizon
                )
        return scores


def forecast_now(frames: Frames, horizons: int) -> Forecast:
    """What the worker would publish after the last stored frame."""
    rolling = RollingForecast(frames)
    history = rolling.advance(stored_hours(frames)[-1])
    if champion := Registry(frames.city).champion():
        rolling.serve(champion)
    return rolling.issue(history, horizons)
