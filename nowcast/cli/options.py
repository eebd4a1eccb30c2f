"""What several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from nowcast.city.file import City

CITY_FILE = Path("city.toml")
CityFile = Annotated[Path, typer.Option("--city", "-c", help="The city file.")]
Out = Annotated[Path, typer.Option(help="The file to write; its extension picks the format.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Models = Annotated[str | None, typer.Option(help="Model names, separated by commas.")]


def open_city(path: Path) -> "City":
    from nowcast.city.file import load_city

    return load_city(path)


def split_names(names: str) -> list[str]:
    return [name.strip() for name in names.split(",")]
