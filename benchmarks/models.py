"""What the served models cost, on a simulated city of 100 x 100 cells with eight weeks of history.

Parts: `cost`, which with `--peers` also times Chronos-2, and `growth`.
"""

import multiprocessing
import resource
import statistics
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.cost import seconds_of
from benchmarks.figure import Figure, at_least, at_most
from benchmarks.peers import peer_forecasts
from nowcast.hours import WEEK_HOURS
from nowcast.models.history import History
from nowcast.models.model import fit_model, load_model
from nowcast.models.table import ENSEMBLE, MEMBERS
from tests.support.histories import simulated_history

_FULL, _TENTH = (100, 100), (25, 40)
_TRAINING_HOURS, _SERVED_HOURS = 8 * WEEK_HOURS, 12
_CHRONOS_CELLS = 64


def run(options: Namespace) -> Iterator[Figure]:
    parts = options.only or ["cost", "growth"]
    full = _measure(_FULL)
    for name in (*MEMBERS, ENSEMBLE):
        yield at_most(f"training {name}", full[f"training {name}"], "s", 300)
        yield at_most(f"peak memory, training {name}", full[f"memory {name}"], "GB", 4)
    yield at_most("ensemble: the next hour", full["next hour"], "s", 0.5)
    yield at_most("ensemble: 24 hours", full["24 hours"], "s", 5)
    yield Figure("ensemble: the first forecast after loading", full["first forecast"], "s")
    if options.peers:
        _, seconds = peer_forecasts("chronos", _city(_TENTH), 3, np.arange(_CHRONOS_CELLS))
        theirs, ours = seconds / _CHRONOS_CELLS, full["next hour"] / np.prod(_FULL)
        yield Figure(f"Chronos-2, per cell in a batch of {_CHRONOS_CELLS}", 1000 * theirs, "ms")
        yield at_least("ensemble: cheaper per cell than Chronos-2", theirs / ours, "times", 500)
    if "growth" in parts:
        tenth = _measure(_TENTH)
        for cost in ("training", "next hour", "24 hours"):
            yield at_most(f"ten times the cells: {cost}", full[cost] / tenth[cost], "times", 11)


def _city(shape: tuple[int, int]) -> History:
    return simulated_history(_TRAINING_HOURS + _SERVED_HOURS, shape)


def _measure(shape: tuple[int, int]) -> dict[str, float]:
    """Each fit has a process of its own, as it has under Airflow."""
    folder, costs = Path(f"models-{shape[0]}").absolute(), {}
    for name in (*MEMBERS, ENSEMBLE):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            costs[f"training {name}"], costs[f"memory {name}"] = process.submit(
                _train, name, shape, folder
            ).result()
    costs["training"] = sum(costs[f"training {name}"] for name in (*MEMBERS, ENSEMBLE))

    history, issuer = _city(shape), load_model(folder / ENSEMBLE).issuer()
    hours = range(history.end - _SERVED_HOURS, history.end)

    def seconds(hour: int, horizons: int) -> float:
        return seconds_of(lambda: issuer.issue(history.until(hour), horizons))

    costs["first forecast"] = seconds(hours[0], 1)
    costs["next hour"] = statistics.median(seconds(hour, 1) for hour in hours[1:-3])
    costs["24 hours"] = statistics.median(seconds(hour, 24) for hour in hours[-3:])
    return costs


def _train(name: str, shape: tuple[int, int], folder: Path) -> tuple[float, float]:
    history = _city(shape)
    history = history.until(history.start + _TRAINING_HOURS)
    members = [load_model(folder / member) for member in MEMBERS] if name == ENSEMBLE else []
    seconds = seconds_of(lambda: fit_model(name, history, members=members).save(folder / name))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
