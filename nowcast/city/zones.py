"""Zones: the named areas that totals, drift and crowd alerts are given for."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import shapely
from numpy.typing import NDArray
from scipy import sparse

from nowcast.arrays import Floats, Ints
from nowcast.city.file import City
from nowcast.city.grid import Grid
from nowcast.city.names import plain_names
from nowcast.errors import NowcastError

# Less of a cell than this is rounding in the outlines.
_SLIVER = 1e-4
_WHOLE = 0.995


@dataclass(frozen=True)
class ZoneMap:
    names: tuple[str, ...]
    matrix: sparse.csr_array  # (zones, cells): the share of each cell that lies in the zone
    shapes: NDArray[Any]  # the part of each zone that is on the grid, in the grid's CRS

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def version(self) -> str:
        parts = self.matrix.indptr, self.matrix.indices, self.matrix.data.round(6)
        return hashlib.sha256(b"".join(part.astype(float).tobytes() for part in parts)).hexdigest()[:16]

    @cached_property
    def areas_km2(self) -> Floats:
        return np.asarray(shapely.area(self.shapes) / 1e6, float)

    def index(self, name: str) -> int:
        if name not in self.names:
            raise NowcastError(f"No zone on the grid is named {name!r}; check it against zones.file.")
        return self.names.index(name)

    def shares(self, zone: int) -> tuple[Ints, Floats]:
        """The zone's cells, and how much of each it holds."""
        row = slice(*self.matrix.indptr[zone : zone + 2])
        return self.matrix.indices[row], self.matrix.data[row]

    def totals(self, grids: Floats) -> Floats:
        """(..., rows, cols) to (..., zones), over the cells that have a value. NaN where none has."""
        cells = grids.reshape(-1, self.matrix.shape[1]).T
        seen = self.matrix @ np.isfinite(cells).astype(float)
        totals = np.where(seen > 0, self.matrix @ np.nan_to_num(cells), np.nan)
        return totals.T.reshape(*grids.shape[:-2], len(self))


def load_zones(city: City) -> ZoneMap:
    """The zones that touch the grid, by name; none without a file. Features of one name are one zone."""
    path, column, grid = city.zones.file, city.zones.name, city.grid
    if path is None:
        return ZoneMap((), sparse.csr_array((0, grid.cells)), np.empty(0, object))
    from nowcast.city.shapes import read_polygons

    features = read_polygons(path, grid.crs)
    if column not in features:
        columns = ", ".join(features.columns.drop("geometry"))
        raise NowcastError(f"{path} has no column {column!r}; set zones.name to one of: {columns}.")
    names = plain_names(pl.Series(features[column].astype(str).fillna("").tolist(), dtype=pl.String))
    if (names == "").any():
        raise NowcastError(f"{path}: a feature has no {column}; give every zone a name.")
    outlines = features[["geometry"]].dissolve(names.to_numpy()).geometry
    outlines = outlines.intersection(shapely.box(*grid.bounds)).make_valid(
        method="structure", keep_collapsed=False
    )
    outlines = outlines[outlines.area > _SLIVER * grid.cell_size_m**2]
    if outlines.empty:
        raise NowcastError(f"No zone in {path} lies on the grid; check its CRS and grid.origin.")
    zones = ZoneMap(tuple(outlines.index), _cell_shares(outlines.to_numpy(), city), outlines.to_numpy())
    for name in city.zones.capacity:
        zones.index(name)
    return zones


def _cell_shares(zones: NDArray[Any], city: City) -> sparse.csr_array:
    """By area. Where polygon sites cover only part of a cell, its whole count lies in that part."""
    shares, sites = _area_shares(zones, city.grid).tocoo(), _site_polygons(city)
    covered = _area_shares(sites, city.grid).sum(axis=0)
    boxes, tree = city.grid.boxes(), shapely.STRtree(sites)
    for cell in np.flatnonzero((covered > _SLIVER) & (covered < _WHOLE)):
        part = shapely.union_all(shapely.intersection(sites[tree.query(boxes[cell])], boxes[cell]))
        entries = shares.col == cell
        shares.data[entries] = (
            shapely.area(shapely.intersection(zones[shares.row[entries]], part)) / part.area
        )
    shares.data[shares.data < _SLIVER] = 0
    shares.eliminate_zeros()
    return sparse.csr_array(shares)


def _area_shares(shapes: NDArray[Any], grid: Grid) -> sparse.csr_array:
    from nowcast.city.spread import spread_by_area

    areas = sparse.diags_array(shapely.area(shapes) / grid.cell_size_m**2)
    return sparse.csr_array(areas @ spread_by_area(shapes, grid).T)


def _site_polygons(city: City) -> NDArray[Any]:
    """Cells and masts cover the whole grid."""
    from nowcast.city.shapes import read_polygons

    if city.signalling.sites:
        with suppress(NowcastError):  # a file of masts
            return np.asarray(read_polygons(city.signalling.sites, city.grid.crs).geometry)
    return np.array([shapely.box(*city.grid.bounds)])
