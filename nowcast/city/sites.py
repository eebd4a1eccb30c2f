"""The places that a feed reports at: grid cells, polygons or masts."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nowcast.arrays import Floats, Ints
from nowcast.city.cache import cached
from nowcast.city.feeds import Masts
from nowcast.city.grid import Grid
from nowcast.city.names import plain_ids, without_thousands_marks

if TYPE_CHECKING:
    from scipy import sparse

MAX_SITES = 1_000_000


@dataclass(frozen=True)
class Sites:
    """One version of the site table, in the order of its ids. Counts name a site by its position in it.

    `table` has `site`, and in the CRS of `grid` either `geometry` as WKB or a mast's `x` and `y`.
    With neither, the sites are the cells of `grid`, the city's grid when the table was read.
    """

    table: pl.DataFrame
    grid: Grid
    masts: Masts = field(default_factory=Masts)
    misplaced: tuple[str, ...] = ()  # masts that were left out, as they cannot be where the file says

    def __len__(self) -> int:
        return len(self.table)

    @property
    def ids(self) -> pl.Series:
        return self.table["site"]

    @cached_property
    def version(self) -> str:
        digest = hashlib.sha256(self.grid.model_dump_json().encode())
        for column in self.table:
            digest.update(column.to_numpy().tobytes() if column.dtype.is_float() else _joined(column))
        return digest.hexdigest()[:16]

    def positions(self, ids: pl.Series) -> pl.Series:
        """Each id's position in the table, or null for an unknown one."""
        if ids.dtype.is_integer() and self._by_number is not None:
            numbers = ids.cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
            return _as_positions(self._by_number.take(numbers + 1, mode="clip"))
        found = ids.cast(pl.String).cast(self._lookup, strict=False)
        if found.null_count() > ids.null_count():
            found = plain_ids(ids).cast(self._lookup, strict=False)
        return found.to_physical().cast(pl.Int32)

    def differ_by_thousands_marks(self, unknown: pl.Series) -> pl.Series:
        """Whether each id is in the table but for thousands marks, on either side."""
        return without_thousands_marks(unknown).is_in(without_thousands_marks(self.ids).implode())

    def locate(self, lon: Floats, lat: Floats) -> pl.Series:
        """The position of each point's cell, polygon or nearest mast within range, or else null."""
        x, y = self.grid.project(lon, lat)
        real = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
        x, y, found = x[real], y[real], np.full(len(x), -1)
        if "x" in self.table.columns:
            distance, nearest = self._tree.query(np.c_[x, y], distance_upper_bound=self.masts.range_m)
            found[real] = np.where(np.isfinite(distance), nearest, -1)
        elif "geometry" in self.table.columns:
            import shapely

            point, polygon = self._tree.query(shapely.points(x, y), predicate="intersects")
            np.maximum.at(found, real[point], polygon)
        else:
            found[real] = self.grid.cell_at(x, y)
        return _as_positions(found)

    def including(self, ids: pl.Series, earlier: "Sites") -> "Sites":
        """This table, and those of `ids` that only `earlier` has, if it has sites of the same kind."""
        missing = ids.filter(self.positions(ids).is_null())
        rows = earlier.table.filter(pl.col("site").is_in(missing.implode()))
        alike = rows.columns == self.table.columns and earlier.grid.crs == self.grid.crs
        if rows.is_empty() or not alike or rows.width == 1:
            return self
        return replace(self, table=in_order_of_id(pl.concat([self.table, rows])))

    def matrix(self, grid: Grid) -> "sparse.csr_array":
        """The (cells, sites) matrix that puts site counts on `grid` and conserves their total."""
        from scipy import sparse

        if self.table.width == 1 and grid == self.grid:
            return sparse.eye_array(grid.cells, format="csr")
        entries = cached(lambda: self._spread(grid), self.version, grid, self.masts)
        share, cell, site = (column.to_numpy() for column in entries)
        return sparse.csr_array((share, (cell, site)), shape=(grid.cells, len(self)))

    def _spread(self, grid: Grid) -> pl.DataFrame:
        from nowcast.city.spread import spread_by_area, spread_masts

        shapes = self._shapes()
        if grid.crs != self.grid.crs:
            import geopandas

            shapes = geopandas.GeoSeries(shapes, crs=self.grid.crs).to_crs(grid.crs).to_numpy()
        are_masts = "x" in self.table.columns
        matrix = (
            spread_masts(shapes, grid, self.masts) if are_masts else spread_by_area(shapes, grid)
        ).tocoo()
        return pl.DataFrame({"share": matrix.data, "cell": matrix.row, "site": matrix.col})

    def _shapes(self) -> NDArray[Any]:
        import shapely

        if "x" in self.table.columns:
            return np.asarray(shapely.points(self.table.select("x", "y").to_numpy()))
        if "geometry" in self.table.columns:
            return np.asarray(shapely.from_wkb(self.table["geometry"].to_numpy()))
        return self.grid.boxes()

    @cached_property
    def _tree(self) -> Any:
        import shapely
        from scipy.spatial import KDTree

        if "x" in self.table.columns:
            return KDTree(self.table.select("x", "y").to_numpy())
        return shapely.STRtree(self._shapes())

    @cached_property
    def _lookup(self) -> pl.Enum:
        return pl.Enum(self.ids)

    @cached_property
    def _by_number(self) -> Ints | None:
        """Where the ids are small numbers: the position of id n at n + 1, and -1 at both ends."""
        numbers = self.ids.cast(pl.Int64, strict=False)
        if not numbers.is_between(0, 16 * MAX_SITES).fill_null(False).all():
            return None
        positions = np.full(numbers.to_numpy().max() + 3, -1, np.int32)
        positions[numbers.to_numpy() + 1] = np.arange(len(self))
        return positions


def in_order_of_id(table: pl.DataFrame) -> pl.DataFrame:
    """Numbers by size, then text. A tie between two sightings goes to the site that comes later."""
    return table.sort(pl.col("site").cast(pl.Int128, strict=False), "site", nulls_last=True)


def _as_positions(found: Ints) -> pl.Series:
    positions, unknown = pl.Series(found, dtype=pl.Int32), np.flatnonzero(found < 0)
    return positions.scatter(unknown, None) if len(unknown) else positions


def _joined(column: pl.Series) -> bytes:
    return b"\0".join(column.cast(pl.Binary).to_list())
