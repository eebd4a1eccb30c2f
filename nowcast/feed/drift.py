"""Drift: a departure that lasts. Its whole state is in the hours' reports, so a restart changes nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

import numpy as np

from nowcast.arrays import Floats
from nowcast.city.operations import Drift
from nowcast.feed import departures
from nowcast.feed.areas import CITY, Areas
from nowcast.feed.departures import WEATHER_CHANGES
from nowcast.feed.quantiles import median
from nowcast.hours import DAY_HOURS, WEEK_HOURS, hour_of, time_of
from nowcast.lifecycle.ledger import Finding, Report, Signal
from nowcast.models.history import History
from nowcast.models.issuer import Prediction

SIGNALS: tuple[Signal, ...] = get_args(Signal)
MEMORY_HOURS = WEEK_HOURS + DAY_HOURS
_WEATHER_HOURS = 6
_FEWEST_SCORED_HOURS = 18  # of the last day
_NOMINAL_COVERAGE, _LOWEST_COVERAGE = 0.8, 0.4
_LEAST_SHARE = 0.5  # in an almost empty area, a few people double the error
_WORST_SKILL_RATIO = 1.25


@dataclass(frozen=True)
class Said:
    """What a trained model forecast for the hour, and what to hold that against."""

    prediction: Prediction
    persistence: Floats
    validation_mae: float


@dataclass(frozen=True)
class _Verdict:
    signal: Signal
    area: str
    score: float  # 1 or more is drift
    detail: str


class DriftJudge:
    def __init__(self, settings: Drift, areas: Areas) -> None:
        self._settings, self._areas = settings, areas
        self.scores = dict.fromkeys(SIGNALS, np.nan)  # of the worst area, in the hour last judged

    def judge(
        self, report: Report, history: History, floor: Floats, said: Said | None, past: Mapping[int, Report]
    ) -> None:
        """Fill in `report`, which is for the last hour of `history`, from it and the reports before it."""
        # For a week, the hours of a drift do not count as usual, or it would soon hide itself.
        since = past[max(past)].drift_since if past else None
        before = max(hour_of(since), report.hour - WEEK_HOURS + 1) if since else report.hour
        score, change = departures.signalling(history, self._areas, floor, self._settings.change, before)
        weather_score, weather_change = departures.weather(history)
        readings = {"signalling": score, "weather": weather_score}
        if said:
            readings |= self._errors(history, floor, said)
        report.readings = {name: _plain(values) for name, values in readings.items()}

        reports = {**past, report.hour: report}
        series = {name: _series(reports, report.hour, name, len(one)) for name, one in readings.items()}
        verdicts = [
            *self._signalling(series["signalling"], change),
            *_weather(series["weather"], weather_change),
            *(self._model(series, said.validation_mae) if said else ()),
        ]
        for signal in SIGNALS:
            self.scores[signal] = max((one.score for one in verdicts if one.signal == signal), default=np.nan)
        self.carry(report, past, [verdict for verdict in verdicts if verdict.score >= 1])

    def carry(self, report: Report, past: Mapping[int, Report], fired: list[_Verdict] | None = None) -> None:
        """Findings stay open until they have not held for `calm_hours`."""
        now, before = time_of(report.hour), past[max(past)] if past else Report(hour=0)
        findings = {
            (finding.signal, finding.area): finding
            for finding in before.findings
            if report.hour - hour_of(finding.last) < self._settings.calm_hours
        }
        for verdict in sorted(fired or (), key=lambda verdict: -verdict.score):
            key = verdict.signal, verdict.area
            since = findings[key].since if key in findings else now
            findings[key] = Finding(signal=key[0], area=key[1], since=since, last=now, detail=verdict.detail)
        report.findings = list(findings.values())
        report.drift_since = (before.drift_since or now) if findings else None

    def _errors(self, history: History, floor: Floats, said: Said) -> dict[str, Floats]:
        truth = departures.ordinary(history, np.array([history.end - 1]))[0]
        value, lower, upper = said.prediction.value[0], said.prediction.lower[0], said.prediction.upper[0]
        scored = np.isfinite(value + said.persistence) & (truth >= floor)
        cells = self._areas.sums(scored)
        per_cell = {
            "error": abs(value - truth),
            "persistence": abs(said.persistence - truth),
            "coverage": (lower <= truth) & (truth <= upper),
        }
        return {
            name: self._areas.sums(np.where(scored, grid, 0)) / np.where(cells > 0, cells, np.nan)
            for name, grid in per_cell.items()
        }

    def _signalling(self, scores: Floats, change: Floats) -> Iterator[_Verdict]:
        # A rise must last longer than a fall: for a few hours, it is a crowd.
        fall, rise = -scores[-self._settings.fall_hours :], scores[-self._settings.rise_hours :]
        for area, score in _known(np.fmax(fall.min(axis=0), rise.min(axis=0))):
            detail = f"signalling is {abs(change[area]):.0%} {_side(change[area])} the usual"
            yield _Verdict("signalling", self._areas.names[area], max(score, 0), detail)

    def _model(self, series: Mapping[str, Floats], validation_mae: float) -> Iterator[_Verdict]:
        """Medians over the last day, which an evening's crowd does not move."""
        names, errors = self._areas.names, series["error"]
        today, week_ago, week = slice(-DAY_HOURS, None), slice(DAY_HOURS), slice(-DAY_HOURS)

        # An area's level is its usual share of the validation error, or that hour's error a week ago.
        typical = median(errors[week], 2 * DAY_HOURS)
        share = np.concatenate([[1], (typical[1:] / _positive(typical[:1])).clip(min=_LEAST_SHARE)])
        level = np.maximum(validation_mae * share, errors[week_ago])
        # An area's share moves with the day of the week, so only the city is judged without last week.
        level[:, 0] = np.fmax(level[:, 0], validation_mae)
        for area, ratio in _known(median(errors[today] / _positive(level), _FEWEST_SCORED_HOURS)):
            detail = f"the error is {ratio:.1f} times its validation level"
            yield _Verdict("error", names[area], ratio / self._settings.error_ratio, detail)

        for area, covered in _known(median(series["coverage"][today], _FEWEST_SCORED_HOURS)):
            score = (_NOMINAL_COVERAGE - covered) / (_NOMINAL_COVERAGE - _LOWEST_COVERAGE)
            yield _Verdict("coverage", names[area], max(score, 0), f"the 80% intervals cover {covered:.0%}")

        before, now = (_against(errors[day], series["persistence"][day]) for day in (week_ago, today))
        allowed = _WORST_SKILL_RATIO * np.fmax(before, 1)
        for area, ratio in _known(now):
            detail = f"the error is {ratio:.1f} times that of persistence"
            yield _Verdict("skill", names[area], ratio / allowed[area], detail)


def _weather(scores: Floats, change: Floats) -> Iterator[_Verdict]:
    lasting = scores[-_WEATHER_HOURS:]
    known = list(_known(np.fmax(lasting.min(axis=0), (-lasting).min(axis=0))))
    if known:
        worst, score = max(known, key=lambda one: one[1])
        detail = (
            f"{list(WEATHER_CHANGES)[worst]} is {abs(change[worst]):.0f} {_side(change[worst])} the usual"
        )
        yield _Verdict("weather", CITY, max(score, 0), detail)


def _against(errors: Floats, persistence: Floats) -> Floats:
    """The typical hour's ratio or the whole day's, if less: persistence is hard to beat at night."""
    typical = median(errors / _positive(persistence), _FEWEST_SCORED_HOURS)
    whole_day = np.nansum(errors, axis=0) / _positive(np.nansum(persistence, axis=0))
    return np.asarray(np.minimum(typical, whole_day))


def _series(reports: Mapping[int, Report], last: int, name: str, width: int) -> Floats:
    """(MEMORY_HOURS, width), up to the hour `last`."""
    series = np.full((MEMORY_HOURS, width), np.nan)
    for age in range(MEMORY_HOURS):
        report = reports.get(last - age)
        if report and len(report.readings.get(name, ())) == width:  # the zones may have changed
            series[-1 - age] = report.readings[name]
    return series


def _known(values: Floats) -> Iterator[tuple[int, float]]:
    return ((int(index), float(values[index])) for index in np.flatnonzero(np.isfinite(values)))


def _positive(values: Floats) -> Floats:
    return np.where(values > 0, values, np.nan)


def _plain(values: Floats) -> list[float | None]:
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values]


def _side(change: float) -> str:
    return "above" if change > 0 else "below"
