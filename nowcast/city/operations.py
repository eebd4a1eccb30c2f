"""The city file's sections on running unattended."""

from pydantic import Field

from nowcast.city.section import Section


class Training(Section):
    models: tuple[str, ...] = Field(default=("ca-lstm",), min_length=1)
    schedule: str = "0 3 * * *"
    window_days: int = Field(default=56, ge=3)


class Promotion(Section):
    """When a challenger becomes champion."""


class Retention(Section):
    """How long things are kept."""


class Drift(Section):
    """When the city counts as changed."""


class Events(Section):
    """Known events and bad periods."""
