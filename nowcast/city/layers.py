"""The city file's section on the city's map."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from nowcast.city.section import Section, beside_city_file

Theme = Literal["buildings", "land_use", "roads", "pois"]
ClassName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*$")]


class Source(Section):
    """An OpenStreetMap extract or a vector file. It must exist only where layers are built."""

    path: Annotated[Path, AfterValidator(beside_city_file)]
    theme: Theme | None = None
    column: str | None = None
    layer: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_path(cls, given: object) -> object:
        return {"path": given} if isinstance(given, str | Path) else given


class BuildingTypes(Section):
    predict: bool = True
    classes: dict[ClassName, tuple[str, ...]] = Field(default_factory=dict)
    outline_px: int = Field(default=8, ge=8, le=256)
    grid_search: bool = False


class Context(Section):
    """The sources of the per-cell layers."""

    sources: tuple[Source, ...] = ()
    building_types: BuildingTypes = BuildingTypes()
    check_minutes: int = Field(default=60, ge=1)
