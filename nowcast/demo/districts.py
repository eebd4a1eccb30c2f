"""Districts for the simulated city."""

from pathlib import Path

import numpy as np
import orjson
import pyproj
import shapely

from nowcast.city.grid import Grid

# From north-west to south-east.
_NAMES = (
    ("Orchards", "North Gate", "University", "Airfield"),
    ("West Park", "Old Town", "Station", "Foundry"),
    ("Meadows", "Canals", "Market", "Harbour"),
)


def write_districts(path: Path, grid: Grid) -> None:
    """Twelve irregular districts that fill the grid, as GeoJSON with a `name` each."""
    west, south, east, north = grid.bounds
    shape = np.shape(_NAMES)
    down, across = (np.indices(shape) + np.random.default_rng(3).uniform(0.2, 0.8, (2, *shape))).reshape(
        2, -1
    )
    centres = shapely.multipoints(
        np.column_stack([west + across / shape[1] * (east - west), north - down / shape[0] * (north - south)])
    )
    box = shapely.box(*grid.bounds)
    districts = shapely.get_parts(shapely.voronoi_polygons(centres, extend_to=box, ordered=True))
    to_degrees = pyproj.Transformer.from_crs(grid.crs, "EPSG:4326", always_xy=True).transform
    outlines = shapely.transform(shapely.intersection(districts, box), to_degrees, interleaved=False)
    features = [
        {"type": "Feature", "properties": {"name": str(name)}, "geometry": outline.__geo_interface__}
        for name, outline in zip(np.ravel(_NAMES), outlines, strict=True)
    ]
    path.write_bytes(orjson.dumps({"type": "FeatureCollection", "features": features}))
