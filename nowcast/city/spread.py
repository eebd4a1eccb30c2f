"""Site-to-cell matrices: the share of each site's count that falls in each cell."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import sparse

from nowcast.city.grid import Grid

# An overlap under this share of the smaller shape is rounding in the outlines, not geography.
SLIVER = 1e-5


def spread_by_area(polygons: NDArray[Any], grid: Grid) -> sparse.csr_array:
    """A (cells, polygons) matrix. A column sums to the share of its polygon that is on the grid."""
    boxes = grid.boxes()
    polygon, cell = shapely.STRtree(boxes).query(polygons, predicate="intersects")
    overlap = np.full(len(cell), grid.cell_size_m**2)
    shapely.prepare(polygons)
    cut = ~shapely.contains(polygons[polygon], boxes[cell])
    overlap[cut] = shapely.area(shapely.intersection(polygons[polygon[cut]], boxes[cell[cut]]))

    area = shapely.area(polygons)
    smallest = SLIVER * np.minimum(area, grid.cell_size_m**2)
    off_grid = area - np.bincount(polygon, overlap, len(polygons))
    real = overlap > smallest[polygon]
    polygon, cell, overlap = polygon[real], cell[real], overlap[real]
    whole = np.bincount(polygon, overlap, len(polygons)) + np.where(off_grid > smallest, off_grid, 0)
    return sparse.csr_array((overlap / whole[polygon], (cell, polygon)), shape=(grid.cells, len(polygons)))
