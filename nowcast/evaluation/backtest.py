"""Fit before the test hours, then forecast each of them from what was known at the time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nowcast.arrays import Floats, Mask
from nowcast.errors import NowcastError
from nowcast.models.history import History
from nowcast.models.issuer import Issuer, Prediction
from nowcast.models.model import MIN_TRAINING_HOURS, Model, fit_model
from nowcast.models.profile import filled, last_seen
from nowcast.models.protocol import MAX_HORIZON
from nowcast.models.scores import Scores
from nowcast.models.table import ENSEMBLE, MEMBERS, check_name


@dataclass(frozen=True)
class Plan:
    """The last `folds * test_hours` hours are tested, with a new fit before each fold."""

    test_hours: int
    folds: int = 1
    train_hours: int | None = None  # the most that a fit sees; None for all
    horizons: int = 2  # 1 and 2 are always scored
    every: int = 1  # hours from one forecast that goes past horizon 2 to the next
    refresh: bool = False  # also score the running hour after each of its slots

    def spans(self, history: History) -> list[range]:
        tested = self.folds * self.test_hours
        if min(self.test_hours, self.folds, self.every) < 1:
            raise NowcastError("--test-hours and --folds must be at least 1.")
        if not 1 <= self.horizons <= MAX_HORIZON:
            raise NowcastError(f"Forecasts reach 1 to {MAX_HORIZON} hours ahead, not {self.horizons}.")
        if self.train_hours is not None and self.train_hours < MIN_TRAINING_HOURS:
            raise NowcastError(f"--train-hours must be at least {MIN_TRAINING_HOURS} (three days).")
        if len(history) - tested < MIN_TRAINING_HOURS:
            raise NowcastError(
                f"Testing {tested} of the {len(history)} stored hours leaves less than three days "
                "to train on; lower --test-hours or ingest more."
            )
        if self.refresh and history.slots is None:
            raise NowcastError("--refresh needs slots inside the hour; set signalling.slot_minutes.")
        firsts = range(history.end - tested, history.end, self.test_hours)
        return [range(first, first + self.test_hours) for first in firsts]


class Backtest:
    """One model's scores, which grow as its forecasts come. All but `by_horizon` are of horizon 1."""

    def __init__(self, model: str, history: History, plan: Plan, hidden: Mask | None = None) -> None:
        """`hidden` is (hours, rows, cols) of the last hours of `history`, and covers those tested."""
        check_name(model)
        self.model, self._history, self._plan, self._hidden = model, history, plan, hidden
        self._spans = plan.spans(history)
        self.hours = range(self._spans[0].start, history.end)
        self.by_horizon: dict[int, Scores] = defaultdict(Scores)
        self.by_hour: dict[int, Scores] = defaultdict(Scores)  # of the local day
        self.by_fold: dict[int, Scores] = defaultdict(Scores)
        self.by_slots_seen: dict[int, Scores] = defaultdict(Scores)
        self._paired = np.zeros(2)  # absolute errors of the model and of persistence, where both forecast
        self._cell_sums = np.zeros((3, *history.shape))  # count, error, absolute error
        self._morans: list[float] = []

    def run(self, fit: Callable[[str, History], Model] = fit_model) -> Iterator[tuple[int, Prediction]]:
        """Yields each test hour with the forecast that was made as it began."""
        plan = self._plan
        for fold, span in enumerate(self._spans, 1):
            training = self._history.until(span.start)
            issuer = fit(self.model, training.last(plan.train_hours or len(training))).issuer()
            for hour in span:
                horizons = 2 if (hour - span.start) % plan.every else max(plan.horizons, 2)
                prediction = issuer.issue(self._history.until(hour), min(horizons, span.stop - hour))
                self._score(hour, fold, prediction)
                if plan.refresh:
                    self._score_refreshes(hour, issuer)
                yield hour, prediction

    @property
    def scores(self) -> Scores:
        return self.by_horizon[1]

    @property
    def skill(self) -> float | None:
        """The share of persistence's absolute error that the model avoids."""
        return float(1 - self._paired[0] / self._paired[1]) if self._paired[1] else None

    @property
    def cell_bias(self) -> Floats:
        return self._per_cell(1)

    @property
    def cell_mae(self) -> Floats:
        return self._per_cell(2)

    @property
    def morans_i(self) -> float | None:
        """The mean over the hours. Above 0, neighbouring cells err the same way."""
        return float(np.mean(self._morans)) if self._morans else None

    def summary(self) -> dict[str, Any]:
        """Everything, as JSON would hold it."""
        groups = {name: getattr(self, name) for name in ("by_horizon", "by_hour", "by_fold", "by_slots_seen")}
        grids = {"cell_mae": self.cell_mae, "cell_bias": self.cell_bias}
        return {
            "model": self.model,
            **_figures(self.scores),
            "skill": self.skill,
            "morans_i": self.morans_i,
            **{name: {key: _figures(group[key]) for key in sorted(group)} for name, group in groups.items()},
            **{name: np.where(np.isnan(grid), None, grid).tolist() for name, grid in grids.items()},  # type: ignore[call-overload]
        }

    def _per_cell(self, sum_index: int) -> Floats:
        count = self._cell_sums[0]
        return np.asarray(self._cell_sums[sum_index] / np.where(count > 0, count, np.nan))

    def _truth(self, hour: int) -> Floats:
        """A hidden cell holds a stand-in, which is nothing to be scored against."""
        at = hour - self._history.end
        grid = self._history.values[at]
        return grid if self._hidden is None else np.where(self._hidden[at], np.nan, grid)

    def _score(self, hour: int, fold: int, prediction: Prediction) -> None:
        scores = [
            prediction.scores(self._truth(hour + ahead), ahead + 1) for ahead in range(len(prediction.value))
        ]
        for horizon, one in enumerate(scores, 1):
            self.by_horizon[horizon] += one
        self.by_hour[int(self._history.calendar.hour_of_day(np.array(hour)))] += scores[0]
        self.by_fold[fold] += scores[0]

        error = prediction.value[0] - self._truth(hour)
        self._cell_sums += np.isfinite(error), filled(error), abs(filled(error))
        errors = np.stack([error, last_seen(self._history.until(hour).recent().values) - self._truth(hour)])
        self._paired += abs(errors[:, np.isfinite(errors).all(axis=0)]).sum(axis=1, dtype=float)
        if (moran := morans_i(error)) is not None:
            self._morans.append(moran)

    def _score_refreshes(self, hour: int, issuer: Issuer) -> None:
        assert self._history.slots is not None
        for seen in range(1, self._history.slots.shape[1] + 1):
            self.by_slots_seen[seen] += issuer.issue(self._history.until(hour, seen), 1).scores(
                self._truth(hour)
            )


class SharedFits:
    """Fits each of the ensemble's members once for a fold, whether asked for alone or in the blend."""

    def __init__(self) -> None:
        self._members: dict[tuple[str, int], Model] = {}

    def __call__(self, name: str, history: History) -> Model:
        if name == ENSEMBLE:
            return fit_model(name, history, members=[self(member, history) for member in MEMBERS])
        if name not in MEMBERS:
            return fit_model(name, history)
        if (name, history.end) not in self._members:
            self._members[name, history.end] = fit_model(name, history)
        return self._members[name, history.end]


def backtests(
    names: Sequence[str], history: History, plan: Plan | int, hidden: Mask | None = None
) -> Iterator[Backtest]:
    """Each model's finished backtest. A number for `plan` is the test hours of a single split."""
    plan, fit = Plan(plan) if isinstance(plan, int) else plan, SharedFits()
    for test in [Backtest(name, history, plan, hidden) for name in names]:
        for _ in test.run(fit):
            pass
        yield test


def backtest(name: str, history: History, plan: Plan | int, hidden: Mask | None = None) -> Backtest:
    return next(backtests([name], history, plan, hidden))


def morans_i(grid: Floats) -> float | None:
    """Spatial autocorrelation, with cells that share a side as neighbours. None if it is undefined."""
    seen = np.isfinite(grid)
    pairs = (seen[1:] & seen[:-1]).sum() + (seen[:, 1:] & seen[:, :-1]).sum()
    if not pairs:
        return None
    centred = filled(grid.astype(float) - grid[seen].mean(dtype=float))
    together = (centred[1:] * centred[:-1]).sum() + (centred[:, 1:] * centred[:, :-1]).sum()
    variance = (centred**2).sum() / seen.sum()
    return float(together / pairs / variance) if variance else None


def _figures(scores: Scores) -> dict[str, float | None]:
    return {
        name: getattr(scores, name) for name in ("count", "mae", "rmse", "bias", "r2", "pearson", "coverage")
    }
