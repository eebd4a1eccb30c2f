"""Fit on the stored frames, and register."""

from collections.abc import Sequence

from nowcast.city.file import City
from nowcast.frames.derive import Frames
from nowcast.hours import DAY_HOURS
from nowcast.inputs import load_history, stored_hours
from nowcast.lifecycle.registry import Registered, Registry
from nowcast.models.model import fit_model
from nowcast.models.table import check_name


def train(city: City, names: Sequence[str]) -> list[Registered]:
    """Register a fit of each name. If the city has no champion, the best of them becomes it."""
    for name in names:
        check_name(name)
    frames = Frames(city)
    history = load_history(frames, stored_hours(frames)[-city.training.window_days * DAY_HOURS :])
    registry = Registry(city)
    models = (fit_model(name, history) for name in names)
    fits = [Registered(registry.register(model), model) for model in models]
    if registry.aliased() is None:
        registry.set_alias(min(fits, key=lambda fit: fit.model.card.validation["mae"]).version)
    return fits
