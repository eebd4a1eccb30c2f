"""Reading the site table."""

import hashlib
import time
from pathlib import Path

import numpy as np
import polars as pl

from nowcast.city.cache import cached
from nowcast.city.feeds import Signalling
from nowcast.city.file import City
from nowcast.city.grid import Grid
from nowcast.city.names import plain_ids
from nowcast.city.sites import MAX_SITES, Sites, in_order_of_id
from nowcast.errors import NowcastError
from nowcast.records.numbers import parse_numbers

_FARTHEST_MAST_M = 500_000  # from the grid's edge
_BEING_WRITTEN_NS = 10**9


def load_sites(city: City) -> Sites:
    signalling, grid = city.signalling, city.grid
    path = signalling.sites
    if path is None:
        ids = pl.int_range(1, grid.cells + 1, eager=True).cast(pl.String)
        return Sites(pl.DataFrame({"site": ids}), grid)
    if _holds_masts(path):
        return _read_masts(path, signalling, grid)
    # A shapefile is several files of one name, or a folder of them.
    parts = path.rglob("*") if path.is_dir() else path.parent.iterdir()
    contents = [_digest(part) for part in sorted(parts) if _is_part_of(path, part)]
    table = cached(lambda: _read_shapes(path, signalling.site_id, grid), contents, signalling.site_id, grid)
    return Sites(table, grid) if "geometry" in table.columns else _place_masts(path, table, signalling, grid)


class SiteTable:
    """The site table of a long-running service, which follows its file."""

    def __init__(self, city: City) -> None:
        self._city = city
        self._stamp = self._file_stamp()
        self.sites = load_sites(city)

    def refresh(self) -> bool:
        """Whether there is a new version. While the file cannot be read, the old one stays."""
        from nowcast.logs import log

        stamp, before = self._file_stamp(), self.sites
        if stamp == self._stamp or (stamp and abs(time.time_ns() - stamp[0]) < _BEING_WRITTEN_NS):
            return False
        self._stamp = stamp
        try:
            self.sites = load_sites(self._city)
        except (NowcastError, OSError) as error:
            log.error("The site table has changed but cannot be used; the old one stays.", cause=str(error))
        if self.sites.version == before.version:
            return False
        log.info("The site table has changed.", sites=len(self.sites), left_out=len(self.sites.misplaced))
        return True

    def _file_stamp(self) -> tuple[int, int] | None:
        path = self._city.signalling.sites
        try:
            return (path.stat().st_mtime_ns, path.stat().st_size) if path else None
        except FileNotFoundError:
            return None


def _holds_masts(path: Path) -> bool:
    if path.suffix.lower() == ".parquet":
        from nowcast.records.tables import column_names

        return "geometry" not in column_names(path, [])
    return not {".csv", ".tsv", ".txt"}.isdisjoint(suffix.lower() for suffix in path.suffixes)


def _is_part_of(path: Path, part: Path) -> bool:
    sidecar = part.stem == path.stem and part.suffix.lower() in (".dbf", ".prj")
    return part.is_file() and (part == path or sidecar or path.is_dir())


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_masts(path: Path, signalling: Signalling, grid: Grid) -> Sites:
    from nowcast.records.tables import read_table

    rows = pl.concat(read_table(path, [signalling.site_id, "lon", "lat"], numbers=["lon", "lat"]))
    masts = pl.DataFrame(
        {"site": rows[signalling.site_id], **{name: parse_numbers(rows[name]) for name in ("lon", "lat")}}
    )
    return _place_masts(path, masts, signalling, grid)


def _place_masts(path: Path, masts: pl.DataFrame, signalling: Signalling, grid: Grid) -> Sites:
    masts = masts.with_columns(site=plain_ids(masts["site"])).unique(maintain_order=True)
    masts = _with_sound_ids(path, masts, signalling.site_id)
    lon, lat = masts["lon"].to_numpy(), masts["lat"].to_numpy()
    x, y = grid.project(lon, lat)
    if not np.isfinite(lon + lat).any():
        raise NowcastError(f"{path} has no mast with a lon and a lat; give them in decimal degrees.")
    if (grid.cell_at(x, y) < 0).all():
        swapped = (grid.cell_at(*grid.project(lat, lon)) >= 0).any()
        fix = "lon and lat are swapped, so rename them" if swapped else "check grid.crs and grid.origin"
        example = f"site {masts['site'][0]} is at lon {lon[0]}, lat {lat[0]}"
        raise NowcastError(f"No mast in {path} lies on the grid ({example}); {fix}.")
    west, south, east, north = grid.bounds
    distance = np.hypot(x - x.clip(west, east), y - y.clip(south, north))
    sound = (distance <= _FARTHEST_MAST_M) & ((lon != 0) | (lat != 0))
    table = masts.select("site", x=x, y=y).filter(sound)
    return Sites(table, grid, signalling.masts, tuple(masts["site"].filter(~sound)))


def _read_shapes(path: Path, id_column: str, grid: Grid) -> pl.DataFrame:
    """Polygons as `geometry`, or points as `lon` and `lat`."""
    import shapely

    from nowcast.city.shapes import as_polygons, read_shapes

    shapes = read_shapes(path)
    if id_column not in shapes:
        names = ", ".join(shapes.columns.drop("geometry"))
        raise NowcastError(f"{path} has no column {id_column!r}; set signalling.site_id to one of: {names}.")
    ids = plain_ids(pl.Series(shapes[id_column]))
    if (shapes.geom_type == "Point").all():
        points = shapes.geometry.to_crs("EPSG:4326")
        return pl.DataFrame({"site": ids, "lon": points.x.to_numpy(), "lat": points.y.to_numpy()})
    polygons = as_polygons(path, shapes, grid.crs).geometry
    if not polygons.intersects(shapely.box(*grid.bounds)).any():
        raise NowcastError(
            f"No site in {path} lies on the grid (site {ids[0]} is at {polygons.centroid.iloc[0].x:.0f}, "
            f"{polygons.centroid.iloc[0].y:.0f} in {grid.crs}); check grid.crs and grid.origin."
        )
    table = pl.DataFrame({"site": ids, "geometry": list(shapely.to_wkb(polygons.array))})
    return _with_sound_ids(path, table, id_column)


def _with_sound_ids(path: Path, table: pl.DataFrame, id_column: str) -> pl.DataFrame:
    ids = table["site"]
    if len(ids) > MAX_SITES:
        raise NowcastError(f"{path} has over {MAX_SITES:,} sites; keep those in and around the city.")
    if (ids.fill_null("") == "").any():
        raise NowcastError(f"{path}: a row has nothing under {id_column!r}; give it an id, or remove it.")
    if ids.is_duplicated().any():
        raise NowcastError(f"{path}: site {ids.filter(ids.is_duplicated())[0]} is listed twice; merge them.")
    return in_order_of_id(table)
