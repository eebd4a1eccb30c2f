"""What is known about a building without reading any building's tags."""

from collections.abc import Iterator
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from nowcast.arrays import Floats, Ints
from nowcast.context.city_map import CityMap
from nowcast.context.outlines import embed, fit_autoencoder, long_sides

WALK_M = 400
_NEXT_DOOR_M = 50
_FAR_M = 80  # longer distances tell the trees where a building is, and little about what it is
_SAMPLING_M = 5
_WALL_GAP_M = 0.3
_NEIGHBOURS = (3, 10, 40)
_STREETS = ("motorway", "main", "tertiary", "minor", "residential", "pedestrian")

Columns = Iterator[tuple[str, Any]]


def building_features(city_map: CityMap, outline_px: int) -> pd.DataFrame:
    """A row for each building. A column's name begins with its family."""
    outlines = city_map.buildings.geometry.to_numpy()
    places = shapely.get_coordinates(shapely.point_on_surface(outlines))
    land_use, roads, pois = (
        table[~table["of_building"]] for table in (city_map.land_use, city_map.roads, city_map.pois)
    )
    distances, nearest = nearest_buildings(places, max(_NEIGHBOURS))
    shape = dict(_shape(outlines))
    embedding = embed(fit_autoencoder(outlines, outline_px), outlines, outline_px)
    families = {
        "location": [("x", places[:, 0]), ("y", places[:, 1])],
        "outline": enumerate(embedding.T),
        "shape": shape.items(),
        "walls": _walls(outlines),
        "neighbours": _neighbours(shape, distances, nearest),
        "roads": _roads(roads, places, nearest, shape["width"]),
        "landuse": _land_use(land_use, places, shape["area"]),
        "pois": _pois(pois, outlines, places),
    }
    return pd.DataFrame(
        {
            f"{family}_{name}": np.asarray(column, np.float32)
            for family, columns in families.items()
            for name, column in columns
        }
    )


def nearest_buildings(places: Floats, count: int) -> tuple[Floats, Ints]:
    """The distances and indexes of each place's nearest others."""
    ranks = np.arange(2, min(count + 1, len(places)) + 1)
    distances, nearest = KDTree(places).query(places, ranks, workers=-1)
    return distances.astype(np.float32), nearest.astype(np.int32)


def _shape(outlines: NDArray[Any]) -> Columns:
    area, perimeter = shapely.area(outlines), shapely.length(outlines)
    _, side, width = long_sides(outlines)
    yield "area", area
    yield "perimeter", perimeter
    yield "length", abs(side)
    yield "width", width
    yield "elongation", abs(side) / width
    yield "compactness", 4 * np.pi * area / perimeter**2
    yield "rectangularity", area / (abs(side) * width)
    yield "convexity", area / shapely.area(shapely.convex_hull(outlines))
    yield "corners", shapely.get_num_coordinates(outlines)


def _walls(outlines: NDArray[Any]) -> Columns:
    """Buildings that touch form a row: a terrace, a parade of shops, a house with its garage."""
    count, area = len(outlines), shapely.area(outlines)
    one, other = shapely.STRtree(outlines).query(outlines, "dwithin", distance=_WALL_GAP_M)
    one, other = one[one != other], other[one != other]
    touching = sparse.csr_array((area[other], (one, other)), shape=(count, count))
    row = pd.Series(area).groupby(sparse.csgraph.connected_components(touching)[1])
    yield "shared", _shared_wall_m(outlines) / shapely.length(outlines)
    yield "touching", np.bincount(one, minlength=count)
    yield "largest_touching", touching.max(axis=1).toarray() / area
    yield "row_size", row.transform("size")
    yield "row_area", row.transform("sum")
    yield "row_mean_area", row.transform("mean")
    yield "row_variation", row.transform("std") / row.transform("mean")
    yield "share_of_largest", area / row.transform("max")


def _shared_wall_m(outlines: NDArray[Any]) -> Floats:
    """A wall is shared if another outline has one with the same middle."""
    xy, building = shapely.get_coordinates(outlines, return_index=True)
    corners, is_wall = xy @ [1, 1j], building[:-1] == building[1:]
    start, end = corners[:-1][is_wall], corners[1:][is_wall]
    shared = pd.Series((start + end).round(1)).duplicated(keep=False)
    return np.bincount(building[1:][is_wall], abs(end - start) * shared, len(outlines)).astype(float)


def _neighbours(shape: dict[str, Any], distances: Floats, nearest: Ints) -> Columns:
    size = np.log(shape["area"]).astype(np.float32)
    yield "distance_1", distances[:, 0]
    yield "gap_1", distances[:, 0] - (shape["width"] + shape["width"][nearest[:, 0]]) / 2
    yield "size_ratio_1", size - size[nearest[:, 0]]
    for count in _NEIGHBOURS:
        around, reach = nearest[:, :count], distances[:, :count][:, -1]
        sizes = size[around]
        yield f"distance_{count}", reach
        yield f"size_{count}", sizes.mean(axis=1)
        yield f"size_spread_{count}", sizes.std(axis=1)
        yield f"largest_{count}", sizes.max(axis=1)
        yield f"size_ratio_{count}", size - np.median(sizes, axis=1)
        yield f"twins_{count}", (abs(sizes - size[:, None]) < 0.1).mean(axis=1)
        yield f"cover_{count}", np.exp(sizes).sum(axis=1) / (reach + 1) ** 2
        for name in ("rectangularity", "elongation", "corners"):
            yield f"{name}_{count}", shape[name][around].mean(axis=1)


def _distance_to(shapes: geopandas.GeoSeries, places: Floats) -> Floats:
    """To points along the shapes, which is far quicker than to the shapes themselves."""
    points = shapely.get_coordinates(shapely.segmentize(shapes.to_numpy(), _SAMPLING_M))
    tree = KDTree(points, balanced_tree=False)
    return np.asarray(tree.query(places, distance_upper_bound=_FAR_M, workers=-1)[0].clip(max=_FAR_M))


def _roads(roads: geopandas.GeoDataFrame, places: Floats, nearest: Ints, width: Floats) -> Columns:
    distances = {kind: _distance_to(lines.geometry, places) for kind, lines in roads.groupby("kind")}
    yield from distances.items()
    if distances:
        street = np.min(
            [distances[kind] for kind in _STREETS if kind in distances] or [*distances.values()], 0
        )
        yield "street", street
        # Sheds and garages stand behind their neighbours.
        yield "setback", street - np.median(street[nearest[:, :5]], axis=1)
        yield "frontage", street - width / 2
        yield "access", np.min([*distances.values()], axis=0) - width / 2


def _land_use(land_use: geopandas.GeoDataFrame, places: Floats, area: Floats) -> Columns:
    plots = land_use.iloc[np.argsort(-land_use.area.to_numpy())]
    plot, building = shapely.STRtree(shapely.points(places)).query(plots.geometry.to_numpy(), "contains")
    for kind, same in plots.groupby("kind"):
        distance = _distance_to(same.boundary, places)
        distance[building[(plots["kind"] == kind).to_numpy()[plot]]] *= -1
        yield kind, distance
    smallest = np.full(len(places), -1)
    np.maximum.at(smallest, building, plot)
    on_plot = pd.Series(area).groupby(np.where(smallest < 0, np.nan, smallest))
    plot_area = np.append(plots.area, np.nan)[smallest]
    yield "plot_area", plot_area
    yield "plot_buildings", on_plot.transform("count")
    yield "plot_cover", on_plot.transform("sum") / plot_area
    yield "plot_mean_area", on_plot.transform("mean")
    yield "plot_share_of_largest", area / on_plot.transform("max")


def _pois(pois: geopandas.GeoDataFrame, outlines: NDArray[Any], places: Floats) -> Columns:
    buildings = shapely.STRtree(outlines)
    businesses = pois[pois["kind"].isin(["food", "nightlife", "shop", "office", "craft", "lodging"])]
    for kind, points in (*pois.groupby("kind"), ("business", businesses)):
        tree = KDTree(shapely.get_coordinates(points.geometry.to_numpy()))
        yield f"{kind}_walk", tree.query_ball_point(places, WALK_M, return_length=True, workers=-1)
        yield f"{kind}_distance", _distance_to(points.geometry, places)
        if kind == "business":
            yield "next_door", tree.query_ball_point(places, _NEXT_DOOR_M, return_length=True, workers=-1)
            _, host = buildings.query(points.geometry.to_numpy(), "dwithin", distance=1)
            yield "inside", np.bincount(host, minlength=len(places))
