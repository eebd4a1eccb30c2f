"""The city file's sections on what goes out."""

from pydantic import Field

from nowcast.city.section import Section


class Privacy(Section):
    threshold: int = Field(default=15, ge=0)


class People(Section):
    """How counts become people."""


class Zones(Section):
    """The areas that totals and crowd alerts are given for."""


class Web(Section):
    """The API and the map."""
