"""The city file's sections on what goes out."""

from typing import Self

from pydantic import Field, PositiveFloat, model_validator

from nowcast.city.section import ExistingFile, Section


class Privacy(Section):
    threshold: int = Field(default=15, ge=0)


class People(Section):
    """How counts become people."""

    residents: ExistingFile | None = None
    factor: PositiveFloat | None = None

    @model_validator(mode="after")
    def _has_one_method(self) -> Self:
        if self.residents and self.factor:
            raise ValueError("give residents or factor, not both")
        return self


class Zones(Section):
    """The areas that totals and crowd alerts are given for."""

    file: ExistingFile | None = None
    name: str = "name"
    capacity: dict[str, PositiveFloat] = Field(default_factory=dict)
    cell_capacity: PositiveFloat | None = None
    alert_ratio: float = Field(default=1.5, gt=1)
    alert_hours: int = Field(default=2, ge=1, le=24)

    @model_validator(mode="after")
    def _capacities_have_zones(self) -> Self:
        if self.capacity and not self.file:
            raise ValueError("capacity names zones, so it needs a file of them")
        return self


class Web(Section):
    """The API and the map."""

    stale_after_minutes: int = Field(default=90, ge=1)
    basemap: str | None = Field(default=None, pattern=r"^https?://[\w.:-]+/\S*\{z\}\S*$")
    basemap_credit: str = ""
