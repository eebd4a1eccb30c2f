"""The areas that drift is judged on: the city, and its zones or else blocks of cells."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nowcast.arrays import Floats, Mask
from nowcast.city.grid import Grid
from nowcast.city.zones import ZoneMap

CITY = "the city"
_BLOCKS_ACROSS = 8


@dataclass(frozen=True)
class Areas:
    names: tuple[str, ...]  # the city first
    matrix: sparse.csr_array  # (areas, cells)

    def sums(self, grids: Floats | Mask) -> Floats:
        """(..., rows, cols) to (..., areas). A missing cell adds nothing."""
        cells = np.nan_to_num(grids.reshape(-1, self.matrix.shape[1]).astype(float))
        return np.asarray(self.matrix @ cells.T).T.reshape(*grids.shape[:-2], len(self.names))


def drift_areas(grid: Grid, zones: ZoneMap) -> Areas:
    names, matrix = (zones.names, zones.matrix) if len(zones) else _blocks(grid)
    return Areas((CITY, *names), sparse.vstack([np.ones((1, grid.cells)), matrix], format="csr"))


def _blocks(grid: Grid) -> tuple[tuple[str, ...], sparse.csr_array]:
    side = max(2, math.ceil(math.sqrt(grid.cells) / _BLOCKS_ACROSS))
    rows, cols = (np.array_split(np.arange(size), max(size // side, 1)) for size in grid.shape)
    blocks = [(north, east) for north in rows for east in cols]
    block_of = np.empty(grid.shape, int)
    for number, block in enumerate(blocks):
        block_of[np.ix_(*block)] = number
    names = tuple(f"rows {north[0]}-{north[-1]}, columns {east[0]}-{east[-1]}" for north, east in blocks)
    return names, sparse.csr_array((np.ones(grid.cells), (block_of.ravel(), np.arange(grid.cells))))
