"""Reading vector files."""

import json
from pathlib import Path

import geopandas
import pyogrio
import shapely

from nowcast.city.paths import must_exist
from nowcast.errors import NowcastError


def read_polygons(path: Path, crs: str) -> geopandas.GeoDataFrame:
    """The file's polygons in `crs`, repaired where they cross themselves."""
    return as_polygons(path, read_shapes(path), crs)


def read_features(path: Path, layer: str | None = None) -> geopandas.GeoDataFrame:
    """Those of `layer`, or of the file's only one. Some may have no geometry."""
    must_exist(path)
    try:
        shapes = _features(path, layer)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, ValueError) as error:
        cause = " ".join(str(error).split(";")[0].split()).rstrip(".")
        raise NowcastError(f"{path} cannot be read as shapes ({cause}); save it as GeoJSON.") from None
    if not isinstance(shapes, geopandas.GeoDataFrame) or shapes.crs is None:
        raise NowcastError(f"{path} has no geometry with a CRS; save it as GeoJSON or GeoPackage.")
    return shapes


def read_shapes(path: Path) -> geopandas.GeoDataFrame:
    """Every feature of the file, each with a geometry."""
    shapes = read_features(path)
    if (shapeless := shapes.geometry.array.isna() | shapes.is_empty.to_numpy()).any():
        raise NowcastError(
            f"{path}: feature {shapeless.argmax() + 1} has no readable geometry; correct or remove it."
        )
    if shapes.crs.is_geographic and (abs(shapes.total_bounds) > (360, 90, 360, 90)).any():
        raise NowcastError(
            f"{path} has coordinates that are not longitude and latitude in degrees; "
            "save it in WGS 84, or as a GeoPackage with its own CRS."
        )
    return shapes


def _features(path: Path, layer: str | None) -> geopandas.GeoDataFrame:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".geoparquet"):
        return geopandas.read_parquet(path)
    if not layer and suffix != ".geojson":  # which has one layer, and would be parsed whole to name it
        layer = _only_layer(path)
    shapes = geopandas.read_file(path, layer=layer, on_invalid="fix")
    if suffix in (".geojson", ".json") and _listed_features(path) > len(shapes):
        raise NowcastError(f'{path} has a feature whose type is not "Feature"; correct it.')
    return shapes


def _listed_features(path: Path) -> int:
    """GDAL passes over a malformed feature without a word, so they are counted, with nothing else kept."""
    text = path.read_text("utf-8-sig", "replace")
    features = json.loads(text, strict=False, parse_float=len, object_hook=lambda one: one.get("features"))
    return len(features or ())


def _only_layer(path: Path) -> str | None:
    """Urban Atlas packs the area's boundary and core beside its land use."""
    layers = [name for name, geometry in pyogrio.list_layers(path) if geometry]
    names = [name for name in layers if not name.endswith(("_Boundary", "_UrbanCore"))] or layers
    if len(names) > 1:
        raise NowcastError(
            f"{path} has the layers {', '.join(names)}; save the one that you mean by itself, "
            "or give a map in context.sources its `layer`."
        )
    return names[0] if names else None


def as_polygons(path: Path, shapes: geopandas.GeoDataFrame, crs: str) -> geopandas.GeoDataFrame:
    shapes = shapes.to_crs(crs)
    shapes.geometry = shapely.make_valid(shapes.geometry.array, method="structure", keep_collapsed=False)
    without_area = ~(shapes.area > 0)
    if without_area.any():
        raise NowcastError(
            f"{path}: feature {without_area.argmax() + 1} is not a polygon; correct or remove it."
        )
    return shapes
