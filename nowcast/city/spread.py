"""Site-to-cell matrices: the share of each site's count that falls in each cell."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import sparse, special

from nowcast.city.feeds import Masts
from nowcast.city.grid import Grid

# An overlap under this share of the smaller shape is rounding in the outlines, not geography.
SLIVER = 1e-5
_SAME_PLACE_M = 1
_KERNEL_BANDWIDTHS = 3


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


def spread_masts(points: NDArray[Any], grid: Grid, masts: Masts) -> sparse.csr_array:
    """A (cells, masts) matrix. The column of a mast on the grid sums to 1, and that of any other to 0.

    It is the expected result of putting each record at a random point of its mast's Voronoi polygon,
    and taking a Gaussian kernel density estimate of those points.
    """
    xy = shapely.get_coordinates(points)
    _, first, place = np.unique((xy / _SAME_PLACE_M).round(), axis=0, return_index=True, return_inverse=True)
    places = points[first]
    reach = shapely.buffer(shapely.box(*grid.bounds), masts.range_m)
    polygons = shapely.get_parts(
        shapely.voronoi_polygons(shapely.multipoints(places), extend_to=reach, ordered=True)
    )
    if len(places) == 1:
        polygons = np.array([reach])
    too_wide = shapely.hausdorff_distance(polygons, places) > masts.range_m
    polygons[too_wide] = shapely.intersection(
        polygons[too_wide], shapely.buffer(places[too_wide], masts.range_m)
    )

    shares = spread_by_area(polygons, grid)
    if masts.bandwidth_m:
        width = masts.bandwidth_m / grid.cell_size_m
        shares = sparse.kron(sparse.eye_array(grid.rows), _kernel(grid.cols, width), "csr") @ shares
        shares = sparse.kron(_kernel(grid.rows, width), sparse.eye_array(grid.cols), "csr") @ shares
    shares = shares.tocsc()[:, place]
    on_grid = grid.cell_at(xy[:, 0], xy[:, 1]) >= 0
    scale = np.divide(1, shares.sum(axis=0), out=np.zeros(len(xy)), where=on_grid)
    matrix = sparse.csr_array(shares @ sparse.diags_array(scale))
    matrix.eliminate_zeros()
    return matrix


def _kernel(cells: int, width: float) -> sparse.dia_array:
    """Gaussian smoothing along one axis, with `width` in cells."""
    farthest = min(int(np.ceil(_KERNEL_BANDWIDTHS * width)), cells - 1)
    steps = np.arange(-farthest, farthest + 1)
    weights = special.ndtr((steps + 0.5) / width) - special.ndtr((steps - 0.5) / width)
    return sparse.diags_array(list(weights), offsets=list(steps), shape=(cells, cells))
