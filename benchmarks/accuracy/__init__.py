"""Next-hour accuracy on real data, with one set of defaults.

Parts: a set's name for the served models, `SET:paper`, `SET:mlforecast` and `SET:chronos` (both need
`--peers`), and `claims:ca-lstm`, `claims:convlstm` and `claims:gan`.
"""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.accuracy.claims import CLAIMS
from benchmarks.accuracy.sets import SETS, DataSet, real_history
from benchmarks.figure import Figure, at_most
from benchmarks.peers import peer_forecasts
from nowcast.evaluation.backtest import Backtest, Plan, SharedFits
from nowcast.models.scores import Scores
from nowcast.models.table import ENSEMBLE, MEMBERS

_PAPERS = ("ca-lstm", "convlstm", "gan")
_LONG_TEST_HOURS = 168
_CHRONOS_FORECASTS = 10_000  # a city's; past that, it gets a regular sample of the cells
_ACTIVE_BIKE_CELLS = 81


def run(options: Namespace) -> Iterator[Figure]:
    kinds = ["", ":paper", *([":mlforecast", ":chronos"] if options.peers else [])]
    known = [name + kind for name in SETS for kind in kinds] + list(CLAIMS)
    parts = options.only or known
    if unknown := set(parts) - set(known):
        raise SystemExit(f"There is no part {unknown.pop()}; choose from: {', '.join(known)}.")
    for name, data in SETS.items():
        trial = _Trial(name, data)
        if name in parts:
            yield from trial.served()
        if f"{name}:paper" in parts:
            yield from trial.papers()
        if f"{name}:mlforecast" in parts:
            yield from trial.peer("mlforecast")
            yield from trial.peer("mlforecast-differenced")
        if f"{name}:chronos" in parts:
            yield from trial.peer("chronos")
    for name, claims in CLAIMS.items():
        if name in parts:
            yield from claims()


class _Trial:
    """The models that have been tried on one set."""

    def __init__(self, name: str, data: DataSet) -> None:
        self._name, self._data, self._unit = name, data, data.score.upper()
        self._fits = {city: SharedFits() for city in data.cities}
        self._scores: dict[str, float] = {}
        self._ensemble: dict[str, np.ndarray] = {}  # by city: (hours, cells)

    def served(self) -> Iterator[Figure]:
        name, data, unit = self._name, self._data, self._unit
        persistence = self._score("persistence")
        is_reproduced = bool(np.isclose(persistence, data.persistence, rtol=1e-3))
        yield Figure(f"{name}: persistence", persistence, unit, data.persistence, is_reproduced)
        horizons = (1, 2, 6, 24) if data.test_hours >= _LONG_TEST_HOURS else (2,)
        plan = Plan(data.test_hours, horizons=max(horizons))
        usual = self._test("seasonal", plan)
        yield Figure(f"{name}: seasonal", self._scores["seasonal"], unit)
        for member in MEMBERS:
            yield at_most(f"{name}: {member}, against persistence", self._score(member), unit, persistence)

        tests = self._test(ENSEMBLE, replace(plan, refresh=bool(data.refreshed)))
        ensemble = self._scores[ENSEMBLE]
        yield at_most(f"{name}: ensemble, against the best peer", ensemble, unit, data.best_peer)
        yield at_most(f"{name}: ensemble, against the target", ensemble, unit, data.target)
        if name == "bikenyc":
            published = ensemble * np.sqrt(128 / _ACTIVE_BIKE_CELLS)
            yield at_most(
                f"{name}: ensemble, over the active cells as papers print it", published, unit, 5.89
            )
        for horizon in horizons:
            scores, seasonal = (
                sum((test.by_horizon[horizon] for test in same), Scores()) for same in (tests, usual)
            )
            if horizon > 1:
                errors = getattr(scores, data.score), unit, getattr(seasonal, data.score)
                yield at_most(f"{name}: ensemble at {horizon} h, against seasonal", *errors)
            if data.test_hours >= _LONG_TEST_HOURS:
                yield _coverage(f"{name}: ensemble's coverage at {horizon} h", scores)
        for seen, linear in enumerate(data.refreshed):
            scores = tests[0].by_slots_seen[seen] if seen else tests[0].scores
            yield at_most(f"{name}: ensemble, running hour at :{seen}0", scores.mae, unit, linear)

    def papers(self) -> Iterator[Figure]:
        for family in _PAPERS:
            paper = self._score(f"{family}:paper")
            yield Figure(f"{self._name}: {family}:paper", paper, self._unit)
            if family in self._scores:
                yield at_most(
                    f"{self._name}: {family}, against its paper", self._scores[family], self._unit, paper
                )

    def peer(self, peer: str) -> Iterator[Figure]:
        theirs, ours, hours, stride = Scores(), Scores(), self._data.test_hours, 1
        for city in self._data.cities:
            history = real_history(city)
            cells = np.flatnonzero(np.isfinite(history.values).all(axis=0))
            if peer == "chronos":
                stride = len(cells) * hours // _CHRONOS_FORECASTS + 1
            cells = cells[::stride]
            truth = history.at(np.arange(history.end - hours, history.end))[:, cells]
            theirs += Scores.of(truth, peer_forecasts(peer, history, hours, cells)[0])
            if city in self._ensemble:
                ours += Scores.of(truth, self._ensemble[city][:, cells])
        label, score = (
            peer if stride == 1 else f"{peer} on 1 cell in {stride}",
            getattr(theirs, self._data.score),
        )
        yield Figure(f"{self._name}: {label}", score, self._unit)
        if ours.count:
            yield at_most(
                f"{self._name}: ensemble, against {label}", getattr(ours, self._data.score), self._unit, score
            )

    def _score(self, model: str) -> float:
        self._test(model, Plan(self._data.test_hours))
        return self._scores[model]

    def _test(self, model: str, plan: Plan) -> list[Backtest]:
        tests = {city: Backtest(model, real_history(city), plan) for city in self._data.cities}
        for city, test in tests.items():
            forecasts = np.array([said.value[0].ravel() for _, said in test.run(self._fits[city])])
            if model == ENSEMBLE:
                self._ensemble[city] = forecasts
        self._scores[model] = getattr(
            sum((test.scores for test in tests.values()), Scores()), self._data.score
        )
        return list(tests.values())


def _coverage(name: str, scores: Scores) -> Figure:
    return Figure(name, 100 * scores.coverage, "%", 80, 0.77 <= scores.coverage <= 0.83)
