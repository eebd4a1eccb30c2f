"""The city file's section on the city's map."""

from nowcast.city.section import Section


class Context(Section):
    """The sources of the per-cell layers."""
