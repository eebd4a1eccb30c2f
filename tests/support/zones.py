"""Zone files for the cities of `write_city`."""

import geopandas
import shapely


def write_zones(zones, path="zones.geojson", column="name"):
    """Each zone is its west, south, east and north edge, in cells from the grid's corner."""
    boxes = [
        shapely.box(
            500_000 + 100 * west, 5_000_000 + 100 * south, 500_000 + 100 * east, 5_000_000 + 100 * north
        )
        for west, south, east, north in zones.values()
    ]
    table = geopandas.GeoDataFrame({column: list(zones)}, geometry=boxes, crs="EPSG:32632")
    table.to_crs("EPSG:4326").to_file(path)
