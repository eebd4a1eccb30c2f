"""A first city file for an area."""

import json
import math
import os
import re
from importlib.resources import files
from pathlib import Path

import geopandas
import shapely

from nowcast.city.shapes import read_shapes
from nowcast.errors import NowcastError

_MAX_DEGREES = 6  # the width of a UTM zone
_NEAR_DEGREES = 10  # to the city that names the time zone
_TEMPLATE = """\
name = {name}
timezone = {timezone}  # stamps without an offset are read in this zone
{country}  # whose holidays apply

[grid]  # row 0 is south and column 0 is west
crs = {crs}
origin = [{west}, {south}]
cell_size_m = {cell_size_m}
rows = {rows}
cols = {cols}

[signalling]
kind = {kind}  # events: sightings of devices; activity: values that add up; presence: people present
{sites}  # masts or polygons; without it, a site is the cell row * cols + col + 1
site_id = {site_id}  # the id column of that file
# columns = {{ time = "time", site = "site", value = "value", device = "device" }}  # your feed's own names
"""


def area_of_box(text: str, timezone: str) -> geopandas.GeoSeries:
    try:
        west, south, east, north = map(float, re.split(r"[,;\s]+", text.strip(" []()")))
    except ValueError:
        raise NowcastError(f"{text!r} is not a box; give west,south,east,north in degrees.") from None
    if not (-180 <= west < east <= 180 and -80 <= south < north <= 84):
        raise NowcastError(f"{text} is not west,south,east,north in degrees; put longitudes first.")
    if _is_mirrored(west, south, timezone):
        raise NowcastError(
            f"{text} lies far from {timezone}; put longitudes first: {south},{west},{north},{east}."
        )
    outline = shapely.segmentize(shapely.box(west, south, east, north), 0.01)  # it bends when projected
    return geopandas.GeoSeries([outline], crs="EPSG:4326")


def _is_mirrored(lon: float, lat: float, timezone: str) -> bool:
    """Web maps give the latitude first, which in much of the world is a valid place somewhere else."""
    table = files("tzdata.zoneinfo").joinpath("zone.tab").read_text("utf-8")
    seat = re.search(rf"\t([+-]\d\d)\d+([+-]\d\d\d)\d+\t{re.escape(timezone)}\s", table)
    if seat is None:
        return False
    seat_lon_lat = int(seat[2]), int(seat[1])
    as_given, mirrored = math.dist((lon, lat), seat_lon_lat), math.dist((lat, lon), seat_lon_lat)
    return as_given > max(_NEAR_DEGREES, 2 * mirrored)


def area_of_file(path: Path) -> geopandas.GeoSeries:
    return read_shapes(path).geometry.to_crs("EPSG:4326")


def grid_over(area: geopandas.GeoSeries, cell_size_m: int) -> dict[str, object]:
    """The smallest grid that covers `area`, in its UTM zone."""
    west, south, east, north = area.total_bounds
    if not (east - west <= _MAX_DEGREES and north - south <= _MAX_DEGREES and -80 <= south <= 84):
        raise NowcastError(
            f"The area is empty or over {_MAX_DEGREES} degrees across; give one city or region."
        )
    crs = area.estimate_utm_crs()
    west, south, east, north = area.to_crs(crs).total_bounds / cell_size_m
    west, south = math.floor(west), math.floor(south)
    return {
        "crs": crs.to_string(),
        "west": west * cell_size_m,
        "south": south * cell_size_m,
        "cell_size_m": cell_size_m,
        "rows": math.floor(north) + 1 - south,
        "cols": math.floor(east) + 1 - west,
    }


def city_text(folder: Path, country: str | None, sites: Path | None, **settings: object) -> str:
    """`folder` is where the file will be, as its paths are relative to that."""
    return _TEMPLATE.format(
        country=f"country = {_toml(country)}" if country else '# country = "IT"',
        sites=f"sites = {_toml(os.path.relpath(sites, folder))}" if sites else '# sites = "masts.csv"',
        **{key: _toml(value) for key, value in settings.items()},
    )


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # TOML writes text and whole numbers as JSON does
