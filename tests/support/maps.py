"""Small maps for tests. Coordinates are metres from the corner of the grid that `write_city` makes."""

from pathlib import Path

import geopandas
import numpy as np
import osmium
import pyproj
import shapely

EAST, NORTH = 500_000, 5_000_000
_TO_DEGREES = pyproj.Transformer.from_crs("EPSG:32632", "EPSG:4326", always_xy=True)


def write_shapes(path, shapes, crs="EPSG:32632", **columns):
    moved = shapely.transform(np.array(shapes), lambda corners: np.add(corners, (EAST, NORTH)))
    geopandas.GeoDataFrame(columns, geometry=moved, crs="EPSG:32632").to_crs(crs).to_file(path)
    return Path(path)


def square(x, y, side):
    return [(x, y), (x + side, y), (x + side, y + side), (x, y + side), (x, y)]


class Extract:
    def __init__(self):
        self._nodes, self._ways, self._relations = [], [], []

    def node(self, x, y, **tags):
        place = _TO_DEGREES.transform(EAST + x, NORTH + y)
        self._nodes.append(osmium.osm.mutable.Node(id=len(self._nodes) + 1, location=place, tags=tags))
        return len(self._nodes)

    def way(self, corners, **tags):
        """A corner that is None is a node that the extract lacks."""
        ids = {corner: self.node(*corner) if corner else 10**9 for corner in dict.fromkeys(corners)}
        nodes = [ids[corner] for corner in corners]
        self._ways.append(osmium.osm.mutable.Way(id=len(self._ways) + 1, nodes=nodes, tags=tags))
        return len(self._ways)

    def multipolygon(self, ways, **tags):
        members, tags = [("w", way, "") for way in ways], {"type": "multipolygon", **tags}
        self._relations.append(
            osmium.osm.mutable.Relation(id=len(self._relations) + 1, members=members, tags=tags)
        )

    def write(self, path="map.osm.pbf"):
        with osmium.SimpleWriter(path, overwrite=True) as writer:
            for item in (*self._nodes, *self._ways, *self._relations):
                writer.add(item)
        return Path(path)


def town(retag=lambda tag: {"building": tag}):
    """Six streets, 500 m apart. Each has 8 houses with sheds, and 4 shops; the last of each is untyped."""
    extract = Extract()
    for street in range(6):
        x, y = 500 * (street % 3) + 20, 500 * (street // 3) + 20
        extract.way([(x, y), (x + 300, y)], highway="residential")
        for tag, count, setback, side in (("house", 8, 5, 9), ("shed", 8, 25, 3), ("retail", 4, -40, 25)):
            for number in range(count):
                tags = retag(tag) if number < count - 1 else {"building": "yes"}
                extract.way(square(x + 35 * number, y + setback, side), **tags)
    return extract
