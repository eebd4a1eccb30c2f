"""A city's map: the features of all its sources, in metres, repaired and put into classes."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, get_args

import geopandas
import numpy as np
import pandas as pd
import shapely

from nowcast.city.grid import Grid
from nowcast.city.layers import Source, Theme
from nowcast.city.paths import must_exist
from nowcast.context import osm
from nowcast.context.classes import CLASSES, OTHER, UNKNOWN, building_classes
from nowcast.context.vectors import read_vectors
from nowcast.errors import NowcastError

MAX_BUILDINGS = 1_500_000
MARGIN_M = 5_000  # buildings this far outside the grid still teach what the types look like
_MAX_OWN_CLASSES = 30
_BATCH = 100_000
_DIMENSIONS = {"buildings": 2, "land_use": 2, "roads": 1, "pois": 0}


@dataclass(frozen=True)
class CityMap:
    """Each table has the columns id, tag, kind (the tag's class), of_building and geometry."""

    buildings: geopandas.GeoDataFrame
    land_use: geopandas.GeoDataFrame
    roads: geopandas.GeoDataFrame
    pois: geopandas.GeoDataFrame
    repaired: Counter[str]  # by theme
    dropped: Counter[str]


def read_map(
    sources: Sequence[Source], grid: Grid | None = None, classes: Mapping[str, Sequence[str]] | None = None
) -> CityMap:
    """What lies around `grid`, in its CRS; without one, everything, in the local UTM zone.

    A vector file's theme replaces that theme of an extract, so that nothing is counted twice.
    """
    crs, parts, buildings = grid.crs if grid else None, [], 0
    for source in sources:
        for batch in _batches(source):
            crs = crs or _utm_zone(batch, source)
            parts.append(_repair(_around(batch.to_crs(crs), grid)).assign(is_osm=_is_osm(source)))
            buildings += (parts[-1]["theme"] == "buildings").sum()
            if buildings > MAX_BUILDINGS:
                raise NowcastError(f"The map has over {MAX_BUILDINGS:,} buildings; cut it to a smaller area.")
    if not parts:
        names = ", ".join(source.path.name for source in sources)
        raise NowcastError(f"There are no buildings, land uses, roads or POIs in {names}; name another file.")
    features = pd.concat(parts, ignore_index=True)
    replaced = features["theme"].isin(features.loc[~features["is_osm"], "theme"].unique())
    overlap = features.duplicated(["is_osm", "theme", "id"])  # of neighbouring extracts
    features = features[~(features["is_osm"] & (replaced | overlap))]
    usable = features[~features["dropped"]]

    def table(theme: Theme) -> geopandas.GeoDataFrame:
        rows = usable[usable["theme"] == theme].reset_index(drop=True)
        tags = rows["tag"].str.strip().str.lower()
        if theme == "buildings":
            kinds = tags.map(building_classes(classes or {})).fillna(UNKNOWN)
        else:
            kinds = _kinds(tags, CLASSES[theme], rows.area if theme == "land_use" else rows.length + 1)
        return rows[["id", "tag", "of_building", "geometry"]].assign(kind=kinds.astype(str))

    return CityMap(
        **{theme: table(theme) for theme in get_args(Theme)},
        repaired=Counter(usable.loc[usable["repaired"], "theme"]),
        dropped=Counter(features.loc[features["dropped"], "theme"]),
    )


def _is_osm(source: Source) -> bool:
    return source.path.name.lower().endswith(osm.SUFFIXES)


def _batches(source: Source) -> Iterator[geopandas.GeoDataFrame]:
    """In pieces, so that a whole region's extract can be cut down as it is read."""
    must_exist(source.path)
    if not _is_osm(source):
        if len(features := read_vectors(source)):
            yield features
        return
    stream = (feature for feature in osm.read_osm(source.path) if source.theme in (None, feature.theme))
    while batch := list(islice(stream, _BATCH)):
        yield geopandas.GeoDataFrame(pd.DataFrame(batch), geometry="geometry", crs="EPSG:4326")


def _utm_zone(features: geopandas.GeoDataFrame, source: Source) -> Any:
    """That of the median feature, which a stray one cannot move."""
    try:
        middle = features.bounds.median()
        return geopandas.GeoSeries.from_xy([middle.minx], [middle.miny], crs=features.crs).estimate_utm_crs()
    except (RuntimeError, ValueError):
        raise NowcastError(f"The coordinates in {source.path} do not fit its CRS; correct the CRS.") from None


def _around(features: geopandas.GeoDataFrame, grid: Grid | None) -> geopandas.GeoDataFrame:
    """Features with no place are kept, to be counted."""
    if grid is None:
        return features
    bounds, (west, south, east, north) = features.bounds, grid.bounds
    gap = np.max([west - bounds.maxx, south - bounds.maxy, bounds.minx - east, bounds.miny - north], axis=0)
    return features[~np.isfinite(gap) | (gap <= MARGIN_M)]


def _repair(features: geopandas.GeoDataFrame) -> geopandas.GeoDataFrame:
    shapes = features.geometry.to_numpy().copy()
    shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    dimensions = features["theme"].map(_DIMENSIONS).to_numpy()
    shapes[dimensions == 0] = shapely.point_on_surface(shapes[dimensions == 0])
    dropped = shapely.is_empty(shapes) | (shapely.get_dimensions(shapes) != dimensions)
    return features.set_geometry(shapes, crs=features.crs).assign(
        repaired=invalid | features["incomplete"], dropped=dropped
    )


def _kinds(tags: pd.Series, classes: Mapping[str, str], sizes: pd.Series) -> pd.Series:
    """A file that mostly speaks OpenStreetMap gets its classes; any other keeps its own largest ones."""
    if (tags == "").all():
        return tags.replace("", "all")
    known = tags.map({name: name for name in (*classes.values(), OTHER)} | dict(classes))
    if known.notna().sum() > 0.8 * (tags != "").sum():
        return known.fillna(OTHER)
    own = tags.map({tag: _as_name(tag) or OTHER for tag in tags.unique()})
    return own.where(own.isin(sizes.groupby(own).sum().nlargest(_MAX_OWN_CLASSES).index), OTHER)


def _as_name(tag: str) -> str:
    """Its words, joined by underscores. The vowels of Thai or Hindi are marks, and tell words apart."""
    kept = (one if unicodedata.category(one)[0] in "LMN" else " " for one in tag)
    return "_".join("".join(kept).split())
