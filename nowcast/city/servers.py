"""The city file's section on the servers around the service."""

from nowcast.city.section import Section


class Servers(Section):
    """Which servers `up` starts, and which exist already."""
