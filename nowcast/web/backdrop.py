"""What only the map needs: outlines and basemap tiles in its own coordinates, and its colour scale.

The map's coordinates are cells: x from the west edge, y from the north edge.
"""

from functools import lru_cache

import numpy as np
import shapely
from fastapi import APIRouter, Response

from nowcast.arrays import Floats
from nowcast.city.file import City
from nowcast.city.grid import Grid
from nowcast.feed.messages import Message
from nowcast.hours import WEEK_HOURS
from nowcast.web.site import Site, TheSite, json

router = APIRouter(prefix="/map", include_in_schema=False)
_TILES_ACROSS = 4  # and up to twice as many
_DEEPEST_ZOOM = 18
_DETAIL_CELLS = 0.03
_PEAK_VALUES = 400_000


@router.get("/backdrop")
def backdrop(site: TheSite) -> Response:
    return json(
        {"outlines": _outlines(site), "tiles": tiles(site.city), "credit": site.city.web.basemap_credit}
    )


@router.get("/peaks")
def peaks(site: TheSite) -> Response:
    """The top of the colour scales. It comes from a whole week, so that hours can be compared by eye."""
    return json(_peaks(site, site.closed()))


@lru_cache(1)
def _peaks(site: Site, closed: range) -> Message:
    grid, zones = site.city.grid, site.zones
    step = min(-(-WEEK_HOURS * grid.cells // _PEAK_VALUES), 5)
    values, hidden, _ = site.reader.archive.read(closed[-WEEK_HOURS:][::-step])
    densities = zones.totals(values.reshape(-1, *grid.shape)) / zones.areas_km2
    return {"cell": _peak(values[~hidden]), "zone_per_km2": _peak(densities)}


def _peak(values: Floats) -> float | None:
    values = values[np.isfinite(values)]
    return float(f"{np.quantile(values, 0.998):.2g}") if len(values) else None


def _on_map(grid: Grid, points: Floats) -> Floats:
    west, _, _, north = grid.bounds
    return np.asarray((points - [west, north]) * [1, -1] / grid.cell_size_m)


@lru_cache(1)
def _outlines(site: Site) -> list[Message]:
    zones, outlines = site.zones, []
    shapes = shapely.transform(zones.shapes, lambda points: _on_map(site.city.grid, points))
    for name, shape in zip(zones.names, shapely.simplify(shapes, _DETAIL_CELLS), strict=True):
        rings = (shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shape)))
        path = "".join(f"M{'L'.join(f'{x:.2f} {y:.2f}' for x, y in ring)}Z" for ring in rings)
        radius = shapely.maximum_inscribed_circle(shape)
        outlines.append({"name": name, "path": path, "label": radius.coords[0], "room": 2.2 * radius.length})
    return outlines


def tiles(city: City) -> list[Message]:
    """The web-Mercator tiles under the grid, each with the matrix that takes a unit square to its place."""
    if not (template := city.web.basemap):
        return []
    grid = city.grid
    west, south, east, north = grid.bounds
    lon, lat = grid.unproject(np.array([west, west, east, east]), np.array([south, north, south, north]))
    world = np.array([lon / 360 + 0.5, 0.5 - np.arcsinh(np.tan(np.radians(lat))) / (2 * np.pi)])
    zoom = min(int(np.ceil(np.log2(_TILES_ACROSS / np.ptp(world, axis=1).max()))), _DEEPEST_ZOOM)
    across, down = (range(int(axis.min()), int(axis.max()) + 1) for axis in world * 2**zoom)

    def matrix(x: int, y: int) -> list[float]:
        right, below = np.array([[x, x + 1, x], [y, y, y + 1]]) / 2**zoom
        degrees = (right - 0.5) * 360, np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * below))))
        corner, next_right, next_below = _on_map(grid, np.column_stack(grid.project(*degrees)))
        return [float(number) for number in (*(next_right - corner), *(next_below - corner), *corner)]

    def url(x: int, y: int) -> str:
        return template.replace("{z}", str(zoom)).replace("{x}", str(x)).replace("{y}", str(y))

    return [{"url": url(x, y), "matrix": matrix(x, y)} for x in across for y in down]
