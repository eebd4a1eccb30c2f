"""From a city's map to per-cell layers."""

from collections.abc import Iterator

import geopandas
import numpy as np
import pandas as pd
import shapely
from scipy.special import entr

from nowcast.arrays import Floats
from nowcast.city.grid import Grid
from nowcast.context.city_map import CityMap
from nowcast.context.classes import UNKNOWN

_NUDGE_M = 1e-6  # so that a road along a border lies in one cell, the one to its north or east
_SLIVER_M = 1e-3

Layers = Iterator[tuple[str, Floats]]


def cell_layers(city_map: CityMap, grid: Grid) -> dict[str, Floats]:
    """Each layer as (rows, cols). One that is zero in every cell is left out."""
    cells = shapely.transform(grid.boxes(), lambda corners: corners - _NUDGE_M)
    layers = (
        *_buildings(_pieces(city_map.buildings, cells), grid),
        *_land_use(_pieces(city_map.land_use, cells), grid),
        *_roads(_pieces(city_map.roads, cells), grid),
        *_pois(city_map.pois, grid),
    )
    return {name: layer.reshape(grid.shape) for name, layer in layers if layer.any()}


def _pieces(features: geopandas.GeoDataFrame, cells: np.ndarray) -> pd.DataFrame:
    """The part of each feature in each cell, with its area or length, and whether there is more of it."""
    shapes = features.geometry.to_numpy()
    feature, cell = shapely.STRtree(cells).query(shapes, "intersects")
    whole, pieces = shapes[feature], shapes[feature]
    is_cut = np.bincount(feature)[feature] > 1
    is_cut[~is_cut] = ~shapely.contains(cells[cell[~is_cut]], shapely.envelope(whole[~is_cut]))
    shapely.prepare(whole[is_cut])
    fills = is_cut.copy()
    fills[is_cut] = shapely.contains(whole[is_cut], cells[cell[is_cut]])
    pieces[fills] = cells[cell[fills]]
    pieces[is_cut & ~fills] = shapely.intersection(whole[is_cut & ~fills], cells[cell[is_cut & ~fills]])
    measure = shapely.length if (shapely.get_dimensions(shapes) == 1).all() else shapely.area
    kinds, sizes = features["kind"].to_numpy()[feature], measure(pieces)
    table = pd.DataFrame({"kind": kinds, "cell": cell, "piece": pieces, "size": sizes})
    return table.assign(goes_on=measure(whole) - sizes > _SLIVER_M)[sizes > _SLIVER_M]


def _per_cell(cells: pd.Series, amounts: pd.Series, grid: Grid) -> Floats:
    return np.bincount(cells, amounts, grid.cells).astype(float)


def _totals(pieces: pd.DataFrame, grid: Grid) -> dict[str, Floats]:
    return {kind: _per_cell(same["cell"], same["size"], grid) for kind, same in pieces.groupby("kind")}


def _buildings(pieces: pd.DataFrame, grid: Grid) -> Layers:
    areas = _totals(pieces, grid)
    built = sum(areas.values(), np.zeros(grid.cells))
    typed = built - areas.get(UNKNOWN, 0)
    yield "building_coverage", (built / grid.cell_size_m**2).clip(max=1)
    entropy = np.zeros(grid.cells)
    for kind, area in areas.items():
        yield f"building_share_{kind}", area / built.clip(min=_SLIVER_M)
        if kind != UNKNOWN:
            entropy += entr((area / typed.clip(min=_SLIVER_M)).clip(max=1))
    yield "building_entropy", entropy.round(9)


def _land_use(pieces: pd.DataFrame, grid: Grid) -> Layers:
    """Plots of one class may overlap, as a garden does its park; the ground counts once."""
    shared = pieces.duplicated(["kind", "cell"], keep=False)
    merged = pieces[shared].groupby(["kind", "cell"])["piece"].agg(lambda same: shapely.union_all(same).area)
    for kind, area in _totals(pd.concat([pieces[~shared], merged.reset_index(name="size")]), grid).items():
        yield f"landuse_{kind}", area


def _roads(pieces: pd.DataFrame, grid: Grid) -> Layers:
    for kind, metres in _totals(pieces, grid).items():
        yield f"road_density_{kind}", 1000 * metres / grid.cell_size_m**2
    yield "road_crossings", _per_cell(pieces["cell"], pieces["goes_on"], grid)


def _pois(pois: geopandas.GeoDataFrame, grid: Grid) -> Layers:
    cell = grid.cell_at(pois.geometry.x.to_numpy(), pois.geometry.y.to_numpy())
    points = pd.DataFrame({"kind": pois["kind"], "cell": cell, "size": 1.0})
    for kind, count in _totals(points[cell >= 0], grid).items():
        yield f"poi_{kind}", count
