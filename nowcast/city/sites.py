"""The places that a feed reports at."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
import shapely

from nowcast.city.file import City
from nowcast.city.grid import Grid
from nowcast.errors import NowcastError

if TYPE_CHECKING:
    from scipy import sparse


@dataclass(frozen=True)
class Sites:
    """One version of the site table. Counts name a site by its position in it.

    `table` has `site`, and `geometry` as WKB in the CRS of `grid`. Without `geometry`, the sites
    are the cells of `grid`, which is the city's grid at the time that the table was read.
    """

    table: pl.DataFrame
    grid: Grid

    def __len__(self) -> int:
        return len(self.table)

    @property
    def ids(self) -> pl.Series:
        return self.table["site"]

    @cached_property
    def version(self) -> str:
        digest = hashlib.sha256(self.grid.model_dump_json().encode())
        for column in self.table:
            digest.update(b"\0".join(column.cast(pl.Binary)))
        return digest.hexdigest()[:16]

    def positions(self, ids: pl.Series) -> pl.Series:
        """Each id's position in the table, or null for an unknown one."""
        found = ids.cast(pl.String).cast(self._lookup, strict=False)
        if found.has_nulls():
            found = plain_ids(ids).cast(self._lookup, strict=False)
        return found.to_physical().cast(pl.Int32)

    @cached_property
    def _lookup(self) -> pl.Enum:
        return pl.Enum(self.ids)

    def matrix(self, grid: Grid) -> "sparse.csr_array":
        """The (cells, sites) matrix that puts site counts on `grid` and conserves their total."""
        from scipy import sparse

        from nowcast.city.spread import spread_by_area

        if "geometry" in self.table.columns:
            shapes = shapely.from_wkb(self.table["geometry"].to_numpy())
        elif grid == self.grid:
            return sparse.eye_array(grid.cells, format="csr")
        else:
            shapes = self.grid.boxes()
        if grid.crs != self.grid.crs:
            import geopandas

            shapes = geopandas.GeoSeries(shapes, crs=self.grid.crs).to_crs(grid.crs).to_numpy()
        return spread_by_area(shapes, grid)


def plain_ids(ids: pl.Series) -> pl.Series:
    """Ids as text, without the padding that spreadsheets add or drop: 007, 7 and 7.0 are one site."""
    return ids.cast(pl.String).str.strip_chars().str.replace(r"^0*(\d+)(?:[.,]0+)?$", "$1")


def load_sites(city: City) -> Sites:
    if city.signalling.sites is None:
        ids = pl.int_range(1, city.grid.cells + 1, eager=True).cast(pl.String)
        return Sites(pl.DataFrame({"site": ids}), city.grid)
    return Sites(_polygon_table(city.signalling.sites, city.signalling.site_id, city.grid), city.grid)


def _polygon_table(path: Path, id_column: str, grid: Grid) -> pl.DataFrame:
    from nowcast.city.shapes import read_polygons

    shapes = read_polygons(path, grid.crs)
    if id_column not in shapes:
        names = ", ".join(shapes.columns.drop("geometry"))
        raise NowcastError(f"{path} has no column {id_column!r}; set signalling.site_id to one of: {names}.")
    ids = plain_ids(pl.Series(shapes[id_column]))
    if ids.has_nulls():
        raise NowcastError(f"{path}: a feature has no {id_column}; give every site an id.")
    if ids.is_duplicated().any():
        raise NowcastError(f"{path}: site {ids.filter(ids.is_duplicated())[0]} is listed twice; merge them.")
    if not shapes.intersects(shapely.box(*grid.bounds)).any():
        raise NowcastError(f"No site in {path} lies on the grid; check grid.crs and grid.origin.")
    return pl.DataFrame({"site": ids, "geometry": list(shapely.to_wkb(shapes.geometry.array))})
