"""The table of model names. A family's libraries are imported only when it is asked for."""

from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

from nowcast.errors import NowcastError
from nowcast.models.protocol import Forecaster
from nowcast.models.settings import Settings

MEMBERS = ("ca-lstm", "convlstm", "gan", "ca-lightgbm")  # of the ensemble
ENSEMBLE = "ensemble"


class Family(NamedTuple):
    module: str
    forecaster: str
    served: Settings = Settings()
    paper: Settings = Settings(paper=True)


_CA = Settings(paper=True, steps=0, embedding=0, loss="squared", updates=3000, batch=256)
_BI_LSTM = replace(_CA, hidden=64, layers=2, head=(), batch=128)
_GRIDS = replace(_CA, radius=0, context=False, head=())
_CONVLSTM = replace(_GRIDS, steps=5, day_before=True, hidden=40, layers=3, recurrent_dropout=0.2)

FAMILIES = {
    "persistence": Family("baselines", "Persistence"),
    "recent-mean": Family("baselines", "RecentMean"),
    "seasonal": Family("baselines", "Seasonal"),
    "arma": Family("arma", "Arma"),
    "lstm": Family("ca_lstm", "CaLstm", Settings(radius=0), replace(_BI_LSTM, radius=0)),
    "ca-mlp": Family("neural", "Neural", paper=replace(_CA, head=(64, 64))),
    "ca-cnn": Family("ca_cnn", "CaCnn", Settings(layers=2), replace(_CA, radius=0, hidden=32, layers=2)),
    "ca-lightgbm": Family(
        "trees", "Trees", Settings(updates=400, rate=0.08), replace(_CA, updates=400, rate=0.1)
    ),
    "ca-lstm": Family("ca_lstm", "CaLstm", paper=_BI_LSTM),
    "convlstm": Family(
        "convlstm",
        "ConvLstm",
        Settings(hidden=8, updates=3000, batch=768, seed=1),
        replace(_CONVLSTM, loss="absolute", updates=300, batch=200, rate=1e-3),
    ),
    "gan": Family(
        "gan",
        "Gan",
        Settings(head=(96, 32, 16), updates=4000, batch=768, seed=2),
        replace(_GRIDS, steps=1, district=3, updates=2000, batch=32 * 9),
    ),
    ENSEMBLE: Family("ensemble", "Ensemble"),
}

# What a name may set after its family, as in `ca-lstm:paper:radius=3`.
_OPTIONS: dict[str, dict[str, Any]] = {
    "radius": {str(radius): radius for radius in range(11)},
    "neighbourhood": {"diamond": "diamond", "moore": "moore"},
    "steps": {str(steps): steps for steps in range(2, 13)},
    "updates": {str(updates): updates for updates in (100, 300, 1000, 3000, 10_000, 30_000, 100_000)},
    "seed": {str(seed): seed for seed in range(10)},
}


def settings_of(name: str) -> Settings:
    family, *options = name.split(":")
    if family not in FAMILIES:
        raise NowcastError(f"There is no model {family!r}; choose from: {', '.join(FAMILIES)}.")
    if family == ENSEMBLE and options:
        raise NowcastError(f"The ensemble takes no suffix; write {ENSEMBLE!r} for {name!r}.")
    settings = FAMILIES[family].paper if "paper" in options else FAMILIES[family].served
    for key, _, value in (option.partition("=") for option in options if option != "paper"):
        if key not in _OPTIONS:
            raise NowcastError(f"{name!r} has no suffix {key!r}; choose from: paper, {', '.join(_OPTIONS)}.")
        if value not in _OPTIONS[key]:
            raise NowcastError(f"In {name!r}, {key} must be one of: {', '.join(_OPTIONS[key])}.")
        settings = replace(settings, **{key: _OPTIONS[key][value]})
    return settings


def check_name(name: str) -> None:
    settings_of(name)


def create(name: str) -> Forecaster:
    settings = settings_of(name)
    family = FAMILIES[name.partition(":")[0]]
    forecaster: Forecaster = getattr(import_module(f"nowcast.models.{family.module}"), family.forecaster)(
        settings
    )
    return forecaster
