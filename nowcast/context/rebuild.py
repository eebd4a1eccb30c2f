"""Building a city's layers from its sources, and storing them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nowcast.arrays import Floats
from nowcast.city.file import City
from nowcast.city.layers import Source
from nowcast.context.cell_layers import cell_layers
from nowcast.context.city_map import CityMap, read_map
from nowcast.context.classes import UNKNOWN
from nowcast.context.layer_store import stored_fingerprint, write_layers
from nowcast.errors import NowcastError
from nowcast.frames.store import Store


@dataclass(frozen=True)
class Rebuilt:
    city_map: CityMap
    layers: dict[str, Floats]
    predicted: int  # building types


def rebuild(city: City, sources: Sequence[Source]) -> Rebuilt:
    """Replace all of the city's layers. After an error, the old ones stay."""
    if not sources:
        raise NowcastError("There is no map to read; name a file, or list some in context.sources.")
    made_from = _fingerprint(city, sources)  # first, so that a file which changes meanwhile is read again
    settings = city.context.building_types
    city_map, predicted = read_map(sources, city.grid, settings.classes), 0
    unknown = int((city_map.buildings["kind"] == UNKNOWN).sum())
    if settings.predict and unknown:
        from nowcast.context.building_features import building_features
        from nowcast.context.building_types import can_learn, fill_types

        if can_learn(city_map.buildings):
            features = building_features(city_map, settings.outline_px)
            filled = fill_types(city_map.buildings, features, settings.grid_search)
            city_map, predicted = replace(city_map, buildings=filled), unknown
    layers = cell_layers(city_map, city.grid)
    if not layers:
        names = ", ".join(source.path.name for source in sources)
        raise NowcastError(
            f"Nothing in {names} lies on the grid of {city.name}; "
            "check the map's area, and that longitude and latitude are not swapped."
        )
    write_layers(Store(city), city.grid, layers, made_from)
    return Rebuilt(city_map, layers, predicted)


def is_stale(city: City) -> bool:
    """Whether the city file's sources, or its settings for them, differ from those of the stored layers."""
    sources = city.context.sources
    return bool(sources) and stored_fingerprint(Store(city)) != _fingerprint(city, sources)


def _fingerprint(city: City, sources: Sequence[Source]) -> str:
    """Of contents, not paths or dates, which differ from one machine to the next."""
    digest = hashlib.sha256(
        (city.grid.model_dump_json() + city.context.building_types.model_dump_json()).encode()
    )
    for source in sources:
        digest.update(source.model_dump_json(exclude={"path"}).encode())
        for path in _files(source.path):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _files(path: Path) -> list[Path]:
    """A shapefile keeps its classes and its CRS in files of their own, and a geodatabase is a folder."""
    parts = (
        [path.with_suffix(suffix) for suffix in (".shp", ".dbf", ".prj")] if path.suffix == ".shp" else [path]
    )
    return [part for part in (*parts, *sorted(path.rglob("*"))) if part.is_file()]
