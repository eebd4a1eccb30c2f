"""The square grid that frames and forecasts are drawn on."""

from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt, field_validator, model_validator

from nowcast.arrays import Floats, Ints
from nowcast.city.section import Section

if TYPE_CHECKING:
    import pyproj

MAX_CELLS = 1_000_000


class Grid(Section):
    """Row 0 is south and column 0 is west. A cell's flat index is `row * cols + col`."""

    crs: str
    origin: tuple[float, float]
    cell_size_m: PositiveFloat
    rows: PositiveInt
    cols: PositiveInt

    @field_validator("crs")
    @classmethod
    def _is_in_metres(cls, name: str) -> str:
        import pyproj

        try:
            crs = pyproj.CRS(name)
        except pyproj.exceptions.CRSError:
            raise ValueError(f"{name!r} is not a known CRS; use a code such as 'EPSG:32632'") from None
        if not crs.is_projected or crs.axis_info[0].unit_name != "metre":
            raise ValueError(f"{name} is not projected in metres; use the city's UTM zone")
        return name

    @model_validator(mode="after")
    def _is_within_limit(self) -> Self:
        if self.cells > MAX_CELLS:
            raise ValueError(f"{self.cells:,} cells is over the limit of {MAX_CELLS:,}; use larger cells")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    @property
    def cells(self) -> int:
        return self.rows * self.cols

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north, in the grid's CRS."""
        west, south = self.origin
        return west, south, west + self.cols * self.cell_size_m, south + self.rows * self.cell_size_m

    def boxes(self) -> NDArray[Any]:
        """Every cell's polygon, in flat order."""
        import shapely

        row, col = np.divmod(np.arange(self.cells), self.cols)
        west, south = self.origin[0] + col * self.cell_size_m, self.origin[1] + row * self.cell_size_m
        return np.asarray(shapely.box(west, south, west + self.cell_size_m, south + self.cell_size_m))

    def project(self, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
        x, y = _from_degrees(self.crs).transform(lon, lat)
        return np.asarray(x), np.asarray(y)

    def unproject(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        lon, lat = _from_degrees(self.crs).transform(x, y, direction="INVERSE")
        return np.asarray(lon), np.asarray(lat)

    def centres(self) -> tuple[Floats, Floats]:
        """The x of each column's middle, and the y of each row's."""
        x, y = ((np.arange(count) + 0.5) * self.cell_size_m for count in (self.cols, self.rows))
        return self.origin[0] + x, self.origin[1] + y

    def cell_at(self, x: Floats, y: Floats) -> Ints:
        """The flat index of the cell under each point, or -1 off the grid."""
        col = np.floor((x - self.origin[0]) / self.cell_size_m)
        row = np.floor((y - self.origin[1]) / self.cell_size_m)
        inside = (col >= 0) & (col < self.cols) & (row >= 0) & (row < self.rows)
        return np.where(inside, row * self.cols + col, -1).astype(np.int64)


@cache
def _from_degrees(crs: str) -> "pyproj.Transformer":
    import pyproj

    return pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)
