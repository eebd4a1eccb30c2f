"""The served models' first stage: a linear forecast of the departure, corrected by its last day's errors.

The correction is what copes with a kind of day that training never saw. It is a function of the history
alone, so a backtest, a worker that has run for weeks and one that has just started all agree.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from nowcast.arrays import Floats, Ints
from nowcast.hours import DAY_HOURS
from nowcast.models.encoder import Encoder, typical_value
from nowcast.models.features import PAST_HOURS, UNSIGNED, Window, departure_table
from nowcast.models.history import History
from nowcast.models.lessons import Lessons, Table, collect
from nowcast.models.parts import HISTORY
from nowcast.models.priors import doubts, prior_slopes
from nowcast.models.profile import BORROWED_DAYS, PROFILE_DAYS
from nowcast.models.regression import fit_slopes, importance, shrinkage
from nowcast.models.settings import Settings
from nowcast.models.slots import slot_shares

T = TypeVar("T")

_AGES = np.arange(DAY_HOURS)
_FADING = 0.75 * 0.6**_AGES + 0.25 * 0.95**_AGES  # the weight of an error, by its age in hours
_RIDGE, _CORRECTION_RIDGE = 15.0, 3.0
_REACH_HOURS = PROFILE_DAYS * DAY_HOURS + PAST_HOURS + 1
_DOUBT_HOURS = 8
_MAX_LOG = 30.0
_ADDED = ["recent_correction", "seasonal_profile"]


class _Evidence(NamedTuple):
    """One hour's terms of the normal equations for the change in the slopes."""

    gram: Floats
    moment: Floats


class Departures(Encoder):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._tables: OrderedDict[Hashable, tuple[Table, float]] = OrderedDict()
        self._evidence: OrderedDict[Hashable, _Evidence] = OrderedDict()
        self._novelty: dict[int, float] = {}  # of the training hours

    def fit(self, history: History, split: int) -> Lessons:
        seen = history.until(split)
        live = seen.values[:, (seen.values > 0).any(axis=0)]
        scale = typical_value(seen.values)
        # Where zeros are common, a ratio to a small number is mostly noise.
        offset = scale * (0.05 + np.count_nonzero(live == 0) / max(live.size, 1))
        self.learnt = {"scale": np.array([scale, offset], np.float32), "slot_shares": slot_shares(seen)}
        lessons = self._collect(history, split)
        self.inputs = lessons.columns.names[: -len(_ADDED)]
        self._fit_slopes(lessons.split(split)[0])
        return self._corrected(lessons)

    def refit(self, lessons: Lessons, history: History) -> Lessons:
        if len(history) <= BORROWED_DAYS * DAY_HOURS:  # every day's profile gains from the validation hours
            lessons = self._collect(history, history.end)
        self._fit_slopes(lessons)
        return self._corrected(lessons)

    def table(self, history: History) -> Table:
        # A checksum per frame, by which what was worked out for earlier forecasts is found again.
        marks = history.values.reshape(len(history), -1).astype(np.float32, copy=False).view(np.int32)
        marks = marks.sum(axis=1, dtype=np.int32)

        def plain(hour: int) -> tuple[Table, float]:
            key = _identity(history, marks, hour)
            return _recall(self._tables, key, 4, lambda: self._plain_table(history.until(hour), hour))

        def evidence(hour: int) -> _Evidence:
            def weigh() -> _Evidence:
                table, novelty = plain(hour)
                return self._weigh(table.inputs, table.base, self._log(history.at(hour)), novelty)

            return _recall(self._evidence, _identity(history, marks, hour + 1), 64, weigh)

        first = max(history.end - DAY_HOURS, history.start + DAY_HOURS)
        recent = {hour: evidence(hour) for hour in range(first, history.end)}
        table, novelty = plain(history.end)
        correction = self._correction(table.inputs, table.base, novelty, recent, history.end)
        return _with_correction(table, correction, self._linear(table.inputs, table.base) + correction)

    def link(self, score: Floats) -> Floats:
        scale, offset = self.learnt["scale"]
        return np.asarray(np.exp(score.clip(max=_MAX_LOG)) * scale - offset).clip(min=0)

    def slopes(self) -> Floats:
        return np.append(self.learnt["slopes"], np.ones(len(_ADDED), np.float32))

    def coast(self, history: History, horizons: int) -> Floats:
        """The linear forecast, fed its own outputs. After a short history, it fades towards the usual."""
        first, forecasts = len(history), []
        slopes = self.learnt["slopes"] * ~np.isin(self.inputs, UNSIGNED)  # their nudges would pile up
        values = np.concatenate([history.values, np.empty((horizons, *history.shape), history.values.dtype)])
        for ahead in range(horizons):
            known = replace(history, values=values[: first + ahead], slots=None)
            table, _ = self._plain_table(known, known.end)
            score = table.base + table.inputs @ slopes
            values[first + ahead] = self.link(score).reshape(history.shape)
            trust = (first / (first + _DOUBT_HOURS)) ** (ahead + 1)
            forecasts.append(self.link(trust * score + (1 - trust) * table.base))
        return np.reshape(forecasts, (horizons, *history.shape))

    def _collect(self, history: History, split: int) -> Lessons:
        def table_of(known: History, hour: int) -> Table:
            table, self._novelty[hour] = self._plain_table(known, hour)
            return _with_correction(table, np.zeros_like(table.base), table.base)

        return collect(history, split, table_of, self._log)

    def _log(self, values: Floats) -> Floats:
        scale, offset = self.learnt["scale"]
        logs = values + offset
        logs /= scale
        return np.asarray(np.log(logs, out=logs))

    def _plain_table(self, history: History, hour: int) -> tuple[Table, float]:
        """The table, and how new this type of day is: from 1, never seen, down to 0."""
        window = Window(history, hour, self._log)
        table = departure_table(window, self.settings, self.learnt["slot_shares"], self.inputs)
        return table, 1 / (1 + (window.like_days / 6) ** 2)

    def _linear(self, inputs: Floats, profile: Floats) -> Floats:
        return np.asarray(profile + inputs @ self.learnt["slopes"])

    def _fit_slopes(self, lessons: Lessons) -> None:
        inputs, profile, truth = _known_rows(lessons)
        prior, doubt = prior_slopes(self.inputs), doubts(lessons)[: len(self.inputs)]
        ridge = doubt * _RIDGE / len(np.unique(lessons.hour))
        self.learnt["slopes"] = fit_slopes(inputs, profile, truth, prior, ridge)
        forecast = self._linear(inputs, profile)
        typical, penalty = shrinkage(inputs, truth - forecast, importance(forecast, truth))
        self.learnt |= {"typical_error": np.array([typical], np.float32), "penalty": doubt * penalty}
        self._evidence.clear()

    def _corrected(self, lessons: Lessons) -> Lessons:
        """Replay the correction through the lessons, so that the learner is left what it will be left."""
        recent: dict[int, _Evidence] = {}
        hours, firsts = np.unique(lessons.hour, return_index=True)
        for hour, first, last in zip(hours.tolist(), firsts, [*firsts[1:], None], strict=True):
            one, novelty = lessons.where(slice(first, last)), self._novelty[hour]
            inputs, profile, truth = _known_rows(one)
            recent = {earlier: terms for earlier, terms in recent.items() if hour - earlier <= DAY_HOURS}
            correction = self._correction(inputs, profile, novelty, recent, hour)
            one.inputs[one.is_known, -len(_ADDED)] = correction
            one.base[one.is_known] = self._linear(inputs, profile) + correction
            recent[hour] = self._weigh(inputs, profile, truth, novelty)
        return lessons

    def _weigh(self, inputs: Floats, profile: Floats, truth: Floats, novelty: float) -> _Evidence:
        forecast = self._linear(inputs, profile)
        seen = np.isfinite(forecast + truth)
        inputs, forecast, truth = inputs[seen], forecast[seen], truth[seen]
        inputs = _local_part(inputs, profile[seen], novelty)
        error = _local_part((truth - forecast)[:, None], profile[seen], novelty)[:, 0]
        size, typical = importance(forecast, truth), self.learnt["typical_error"]
        weighted = inputs.T * (size / (size.sum() + 1e-30) * typical / np.maximum(abs(error), typical))
        return _Evidence(weighted @ inputs, weighted @ error)

    def _correction(
        self, inputs: Floats, profile: Floats, novelty: float, recent: dict[int, _Evidence], hour: int
    ) -> Floats:
        gram, moment = np.diag(_CORRECTION_RIDGE * self.learnt["penalty"]), np.zeros(inputs.shape[1])
        if recent:
            fading = _FADING[hour - 1 - np.array(list(recent))]
            grams, moments = map(np.array, zip(*recent.values(), strict=True))
            gram, moment = gram + np.tensordot(fading, grams, 1), fading @ moments
        return np.asarray(_local_part(inputs, profile, novelty) @ np.linalg.solve(gram, moment), np.float32)


def _local_part(columns: Floats, profile: Floats, novelty: float) -> Floats:
    """On a familiar type of day, an error of the whole city is a one-off: only differences count."""
    size = np.nan_to_num(np.exp(profile))
    return np.asarray(columns - np.float32(1 - novelty) * (size @ columns) / (size.sum() + np.float32(1e-30)))


def _known_rows(lessons: Lessons) -> tuple[Floats, Floats, Floats]:
    rows = lessons.inputs[lessons.is_known]
    return rows[:, : -len(_ADDED)], rows[:, -1], lessons.truth[lessons.is_known]


def _with_correction(table: Table, correction: Floats, base: Floats) -> Table:
    inputs = np.column_stack([table.inputs, correction, np.nan_to_num(table.base)])
    return Table(table.columns.followed_by(_ADDED, [HISTORY] * len(_ADDED)), inputs, base)


def _identity(history: History, marks: Ints, hour: int) -> Hashable:
    """Changes if anything does that the table of `hour`, or the evidence of the hour before, reads."""
    last = hour - history.start
    events = (history.events.get(one) for one in range(hour - 2, hour + 1))
    return (
        hour,
        history.slots is None,
        marks[max(last - _REACH_HOURS - 1, 0) : last].tobytes(),
        *(None if event is None else hash(event.tobytes()) for event in events),
    )


def _recall(memory: OrderedDict[Hashable, T], key: Hashable, size: int, compute: Callable[[], T]) -> T:
    """Keeps the `size` latest answers. Threads that share a model at worst compute one twice."""
    memory[key] = answer = memory.pop(key, None) or compute()
    if len(memory) > size:
        memory.popitem(last=False)
    return answer
