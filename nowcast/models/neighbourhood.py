"""The cells around a cell."""

import numpy as np
from scipy import ndimage

from nowcast.arrays import Floats, Ints, Mask
from nowcast.models.profile import filled


def footprint(radius: int, shape: str) -> Mask:
    """A square mask of the neighbourhood, the cell itself included."""
    north, east = abs(np.mgrid[-radius : radius + 1, -radius : radius + 1])
    return np.asarray((north + east if shape == "diamond" else np.maximum(north, east)) <= radius)


def neighbour_cells(grid: tuple[int, int], radius: int, shape: str) -> Ints:
    """(cells, neighbours) flat indexes, the cell itself first. Past the edge, the edge cell stands in."""
    offsets = np.argwhere(footprint(radius, shape)) - radius
    north, east = offsets[np.argsort(abs(offsets).sum(axis=1), kind="stable")].T
    row, col = np.divmod(np.arange(grid[0] * grid[1])[:, None], grid[1])
    return np.asarray((row + north).clip(0, grid[0] - 1) * grid[1] + (col + east).clip(0, grid[1] - 1))


class Surroundings:
    """Means over other cells, in which busy cells count for more. Arrays are (..., cells)."""

    def __init__(self, sizes: Floats, grid: tuple[int, int]) -> None:
        sizes = filled(sizes)
        self.shares = sizes / max(float(sizes.sum()), 1e-30)
        self._grid = grid

    def city(self, values: Floats) -> Floats:
        return np.asarray(filled(values) @ self.shares)[..., None]

    def near(self, values: Floats, mask: Mask) -> Floats:
        """`values` is (maps, cells)."""
        maps = np.vstack([filled(values) * self.shares, self.shares]).reshape(-1, *self._grid)
        sums = ndimage.correlate(maps, mask[None].astype(np.float32), mode="constant").reshape(len(maps), -1)
        return np.asarray(sums[:-1] / (sums[-1] + np.float32(1e-12)))
