"""What a benchmark reports."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    target: float | None = None  # None: reported for context
    met: bool | None = None


def at_least(name: str, value: float, unit: str, target: float) -> Figure:
    return Figure(name, float(value), unit, target, bool(value >= target))


def at_most(name: str, value: float, unit: str, target: float) -> Figure:
    return Figure(name, float(value), unit, target, bool(value <= target))


def real_data() -> Path:
    if not os.environ.get("NOWCAST_DATA"):
        raise SystemExit("This benchmark needs the real data sets: set NOWCAST_DATA to their folder.")
    return Path(os.environ["NOWCAST_DATA"])
