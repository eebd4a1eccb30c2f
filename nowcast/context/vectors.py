"""Reading a vector file, or a table of points, as map features."""

from pathlib import Path
from typing import get_args

import geopandas
import numpy as np
import pandas as pd
import polars as pl
import shapely

from nowcast.city.layers import Source, Theme
from nowcast.city.shapes import read_features
from nowcast.errors import NowcastError
from nowcast.records.numbers import parse_numbers
from nowcast.records.tables import column_names, read_table

_ANY_THEME = ("fclass", "class", "category", "type")
# Where classes are looked for, in order. The years are Urban Atlas's.
_CLASS_COLUMNS: dict[Theme, tuple[str, ...]] = {
    "buildings": ("building", "type", "class"),
    "land_use": (
        *("landuse", "land_use", "class_2021", "class_2018", "class_2012", "item2012"),
        *("code_2021", "code_2018", "code_2012", "code2012", *_ANY_THEME),
    ),
    "roads": ("highway", *_ANY_THEME),
    "pois": ("amenity", "shop", *_ANY_THEME),
}
_OPEN_LAND = ("landuse", "leisure", "natural")  # columns that an export of OpenStreetMap has for it
_TABLES = (".csv", ".csv.gz", ".tsv", ".txt", ".xlsx")


def read_vectors(source: Source) -> geopandas.GeoDataFrame:
    """The columns of `osm.Feature`, in the file's CRS."""
    shapes = _read_points(source) if _is_table(source.path) else read_features(source.path, source.layer)
    shapes = shapes.reset_index(drop=True)
    columns = {str(name).lower(): shapes[name] for name in shapes if name != shapes.geometry.name}
    if source.column and source.column.lower() not in columns:
        raise NowcastError(f"{source.path} has no column {source.column!r}; it has: {', '.join(columns)}.")
    themes = np.full(len(shapes), source.theme) if source.theme else _themes(shapes, columns)
    tags = pd.Series("", shapes.index, str)
    for theme in get_args(Theme):
        names = [source.column.lower()] if source.column else _CLASS_COLUMNS[theme]
        if name := next((name for name in names if name in columns), None):
            tags = tags.mask(themes == theme, columns[name].convert_dtypes().astype(str).fillna(""))
    return geopandas.GeoDataFrame(
        {
            "id": columns.get("id", pd.Series(shapes.index + 1)).astype(str),
            "theme": themes,
            "tag": tags,
            "of_building": columns["building"].notna() if "building" in columns else False,
            "geometry": shapes.geometry.force_2d(),
            "incomplete": False,
        }
    )


def _is_table(path: Path) -> bool:
    if path.suffix.lower() == ".parquet":
        names = [name.lower() for name in column_names(path, [])]
        return "lon" in names and "geometry" not in names
    return path.name.lower().endswith(_TABLES)


def _themes(shapes: geopandas.GeoDataFrame, columns: dict[str, pd.Series]) -> np.ndarray:
    """Points are POIs and lines are roads. Polygons are land use, unless there is a `building` column."""
    is_building = np.full(len(shapes), "building" in columns)
    if "building" in columns:
        is_building &= (columns["building"] != "no").to_numpy(bool, na_value=True)
        for name in columns.keys() & _OPEN_LAND:
            is_building &= (columns["building"].notna() | columns[name].isna()).to_numpy()
    dimensions = shapely.get_dimensions(shapes.geometry.array)
    dimensions[dimensions < 0] = dimensions.max(initial=0)
    themes = ["pois", "roads", "buildings"]
    return np.select([dimensions == 0, dimensions == 1, is_building], themes, "land_use")


def _read_points(source: Source) -> geopandas.GeoDataFrame:
    required = ["lon", "lat", *([source.column] if source.column else [])]
    optional = [] if source.column else _CLASS_COLUMNS["pois"]
    batches = list(read_table(source.path, required, optional, numbers=["lon", "lat"]))
    if not batches:
        raise NowcastError(f"{source.path} has no rows; remove it from the sources.")
    table = pl.concat(batches)
    lon, lat = (parse_numbers(table[name]).to_numpy() for name in ("lon", "lat"))
    return geopandas.GeoDataFrame(table.to_pandas(), geometry=shapely.points(lon, lat), crs="EPSG:4326")
