"""The table of model names. A family's libraries are imported only when it is asked for."""

from importlib import import_module

from nowcast.errors import NowcastError
from nowcast.models.protocol import Forecaster

FAMILIES = {
    "persistence": ("baselines", "Persistence"),
    "seasonal": ("baselines", "Seasonal"),
    "ca-lstm": ("ca_lstm", "CaLstm"),
}


def check_name(name: str) -> None:
    if name not in FAMILIES:
        raise NowcastError(f"There is no model {name!r}; choose from: {', '.join(FAMILIES)}.")


def create(name: str) -> Forecaster:
    check_name(name)
    module, family = FAMILIES[name]
    forecaster: Forecaster = getattr(import_module(f"nowcast.models.{module}"), family)()
    return forecaster
