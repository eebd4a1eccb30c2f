"""Reading an OpenStreetMap extract."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import osmium
import shapely

from nowcast.city.layers import Theme
from nowcast.context.classes import LAND_USE, OTHER, POIS, ROADS
from nowcast.errors import NowcastError

SUFFIXES = (".pbf", ".osm", ".osm.gz", ".osm.bz2")
_LAND_USE_KEYS = ("landuse", "amenity", "leisure", "natural", "man_made", "power", "aeroway")
_POI_KEYS = ("amenity", "tourism", "leisure", "railway", "highway")
_WHOLE_POI_KEYS = ("shop", "office", "craft", "healthcare")  # any value makes a POI
_KEYS = tuple({"building", *_LAND_USE_KEYS, *_POI_KEYS, *_WHOLE_POI_KEYS})


class Feature(NamedTuple):
    id: str
    theme: Theme
    tag: str
    of_building: bool  # the tag is on a building, so it may not help to predict that building's type
    geometry: Any  # in longitude and latitude; None if too little of it is in the extract
    incomplete: bool


def read_osm(path: Path) -> Iterator[Feature]:
    try:
        yield from _features(path)
    except RuntimeError as error:
        raise NowcastError(
            f"{path} cannot be read as an OpenStreetMap extract ({error}); download it again."
        ) from None


def _features(path: Path) -> Iterator[Feature]:
    # Outlines are put together here, as osmium's own assembler drops the broken ones without a word.
    relations = [
        (relation.id, dict(relation.tags), [part.ref for part in relation.members if part.type == "w"])
        for relation in osmium.FileProcessor(path, osmium.osm.RELATION)
        .with_filter(osmium.filter.TagFilter(("type", "multipolygon")))
        .with_filter(osmium.filter.KeyFilter(*_KEYS))
    ]
    members: dict[int, Any] = {way: None for _, _, ways in relations for way in ways}
    walls = {way for _, tags, ways in relations if _is_building(tags) for way in ways}
    factory = osmium.geom.WKBFactory()
    objects: Any = osmium.FileProcessor(path, osmium.osm.NODE | osmium.osm.WAY).with_locations()
    for item in objects.with_filter(osmium.filter.KeyFilter(*_KEYS).enable_for(osmium.osm.NODE)):
        tags = dict(item.tags)
        if item.is_node():
            if (tag := _poi(tags)) and item.location.valid():
                place = shapely.Point(item.lon, item.lat)
                yield Feature(f"node/{item.id}", "pois", tag, _is_building(tags), place, False)
            continue
        if item.id in members:
            members[item.id] = _line(item, factory)[0]
        yield from _way_features(item, tags, factory, item.id in walls)
    for number, tags, ways in relations:
        lines = [members[way] for way in ways]
        area = shapely.build_area(shapely.union_all(lines))
        for theme, tag in _area_themes(tags):
            yield Feature(f"relation/{number}", theme, tag, _is_building(tags), area, None in lines)


def _way_features(way: Any, tags: Mapping[str, str], factory: Any, is_wall: bool) -> Iterator[Feature]:
    name, of_building = f"way/{way.id}", is_wall or _is_building(tags)
    if tags.get("highway") in ROADS and tags.get("area") != "yes":
        tag = tags["service"] if tags.get("service") in ROADS else tags["highway"]
        yield Feature(name, "roads", tag, of_building, *_line(way, factory))
    themes = _area_themes(tags)
    is_closed = len(way.nodes) > 0 and way.is_closed()
    if themes and (is_closed or _is_building(tags) or "landuse" in tags):
        line, incomplete = _line(way, factory)
        corners = shapely.get_coordinates(line)
        outline = shapely.polygons(corners) if len(corners) > 2 else None
        for theme, tag in themes:
            yield Feature(name, theme, tag, of_building, outline, incomplete or not is_closed)


def _line(way: Any, factory: Any) -> tuple[Any, bool]:
    """The way, and whether it lacks nodes. It is then cut where they are missing."""
    try:
        return shapely.from_wkb(factory.create_linestring(way)), False
    except (osmium.InvalidLocationError, RuntimeError):
        runs: list[list[tuple[float, float]]] = [[]]
        for node in way.nodes:
            if node.location.valid():
                runs[-1].append((node.lon, node.lat))
            else:
                runs.append([])
        runs = [run for run in runs if len(run) > 1]
        return shapely.MultiLineString(runs) if runs else None, True


def _is_building(tags: Mapping[str, str]) -> bool:
    return tags.get("building", "no") != "no" or "building:part" in tags


def _area_themes(tags: Mapping[str, str]) -> list[tuple[Theme, str]]:
    themes: list[tuple[Theme, str]] = []
    if tags.get("building", "no") != "no":
        themes.append(("buildings", tags["building"]))
    elif use := next((tags[key] for key in _LAND_USE_KEYS if tags.get(key) in LAND_USE), None):
        themes.append(("land_use", use))
    if tag := _poi(tags):
        themes.append(("pois", tag))
    return themes


def _poi(tags: Mapping[str, str]) -> str | None:
    known = [tags[key] for key in _POI_KEYS if tags.get(key) in POIS]
    known += [key for key in _WHOLE_POI_KEYS if key in tags]
    return known[0] if known else OTHER if "amenity" in tags else None
