"""Scoring a challenger beside the champion, on hours that neither has seen."""

from collections.abc import Iterator

import numpy as np

from nowcast.arrays import Floats
from nowcast.frames.derive import Frames
from nowcast.inputs import load_history, stored_hours
from nowcast.lifecycle.ledger import Ledger, Trial
from nowcast.lifecycle.registry import Registry
from nowcast.models.history import LOOKBACK_HOURS, History
from nowcast.models.scores import Scores
from nowcast.models.table import create


def baseline_forecast(name: str, history: History) -> Floats:
    """(rows, cols): the baseline's next hour."""
    grid: Floats = create(name).predict(history.last(LOOKBACK_HOURS), 1)[0]
    return grid


def scorable(frames: Frames, history: History, hour: int) -> Floats:
    """The hour's frame as a truth. A hidden cell holds only a stand-in, and a partial frame an undercount."""
    frame = frames.read(hour)
    return np.where(frame.hidden | ("partial" in frame.flags), np.nan, history.values[hour - history.start])


def score_together(truth: Floats, **forecasts: Floats) -> dict[str, Scores]:
    """Each forecast's scores, on the cells that all of them cover."""
    shared = np.where(np.isnan(list(forecasts.values())).any(axis=0), np.nan, truth)
    return {name: Scores.of(shared, forecast) for name, forecast in forecasts.items()}


def trials(registry: Registry, versions: tuple[str, str], hours: range, wanted: int) -> list[Trial]:
    """The hours that the worker scored live. If they are fewer than `wanted`, the rest are replayed."""
    live = {
        report.hour: report.trial
        for report in Ledger(registry.frames.store.files).span(hours)
        if report.trial and report.trial.versions == versions
    }
    found = list(live.values())
    if sum(trial.champion.count > 0 for trial in found) < wanted <= len(hours):
        found += _replay(registry, versions, [hour for hour in hours if hour not in live])
    return [trial for trial in found if trial.champion.count]


def _replay(registry: Registry, versions: tuple[str, str], hours: list[int]) -> Iterator[Trial]:
    if not hours:
        return
    frames = registry.frames
    champion, challenger = (registry.load(version).model.issuer() for version in versions)
    first = max(stored_hours(frames).start, hours[0] - LOOKBACK_HOURS)
    history = load_history(frames, range(first, hours[-1] + 1))
    for hour in hours:
        if hour > first:
            known = history.until(hour)
            scores = score_together(
                scorable(frames, history, hour),
                champion=champion.issue(known, 1).value[0],
                challenger=challenger.issue(known, 1).value[0],
                seasonal=baseline_forecast("seasonal", known),
            )
            yield Trial(versions=versions, **scores)
