"""Reading polygon files."""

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


def read_shapes(path: Path) -> geopandas.GeoDataFrame:
    """Every feature of the file, each with a geometry."""
    must_exist(path)
    try:
        shapes = _features(path)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, ValueError) as error:
        cause = str(error).split(";")[0].rstrip(".")
        raise NowcastError(f"{path} cannot be read as shapes ({cause}); save it as GeoJSON.") from None
    if not isinstance(shapes, geopandas.GeoDataFrame) or shapes.crs is None:
        raise NowcastError(f"{path} has no geometry with a CRS; save it as GeoJSON or GeoPackage.")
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


def _features(path: Path) -> geopandas.GeoDataFrame:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".geoparquet"):
        return geopandas.read_parquet(path)
    layers = [name for name, geometry in pyogrio.list_layers(path) if geometry]
    if len(layers) > 1:
        raise NowcastError(
            f"{path} has the layers {', '.join(layers)}; save the one that you mean by itself."
        )
    shapes = geopandas.read_file(path, layer=layers[0] if layers else None, on_invalid="fix")
    if suffix in (".geojson", ".json"):  # GDAL passes over a malformed feature without a word
        listed = json.loads(path.read_text("utf-8-sig", "replace"), strict=False).get("features", ())
        if len(listed) > len(shapes):
            raise NowcastError(f'{path} has a feature whose type is not "Feature"; correct it.')
    return shapes


def as_polygons(path: Path, shapes: geopandas.GeoDataFrame, crs: str) -> geopandas.GeoDataFrame:
    shapes = shapes.to_crs(crs)
    shapes.geometry = shapely.make_valid(shapes.geometry.array, method="structure", keep_collapsed=False)
    without_area = ~(shapes.area > 0)
    if without_area.any():
        raise NowcastError(
            f"{path}: feature {without_area.argmax() + 1} is not a polygon; correct or remove it."
        )
    return shapes
