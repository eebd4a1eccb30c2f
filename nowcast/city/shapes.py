"""Reading polygon files."""

from pathlib import Path

import geopandas
import pyogrio
import shapely

from nowcast.errors import NowcastError


def read_polygons(path: Path, crs: str) -> geopandas.GeoDataFrame:
    """The file's polygons in `crs`, repaired where they cross themselves."""
    return as_polygons(path, read_shapes(path), crs)


def read_shapes(path: Path) -> geopandas.GeoDataFrame:
    try:
        shapes = geopandas.read_parquet(path) if path.suffix == ".parquet" else geopandas.read_file(path)
    except (pyogrio.errors.DataSourceError, ValueError) as error:
        raise NowcastError(f"{path} cannot be read as polygons ({error}); save it as GeoJSON.") from None
    if not isinstance(shapes, geopandas.GeoDataFrame) or shapes.crs is None:
        raise NowcastError(f"{path} has no geometry with a CRS; save it as GeoJSON or GeoPackage.")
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
