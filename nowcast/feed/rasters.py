"""Sheets as rasters: cloud-optimised GeoTIFF, and xarray datasets and NetCDF by the CF conventions."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nowcast.city.file import City
from nowcast.feed.sheets import STATUSES, Sheet, Sheets
from nowcast.hours import DAY_HOURS, time_of

if TYPE_CHECKING:
    import xarray

_MEANINGS = {
    "value": "{unit} in the cell during the hour",
    "lower": "lower end of the 80% interval, in {unit}",
    "upper": "upper end of the 80% interval, in {unit}",
}
_CELLS_PER_BATCH = 1_000_000


def write_geotiff(product: Sheets, path: Path) -> None:
    """A band per hour of `value`, then of each bound, then of `status` if cells can be hidden."""
    import rasterio
    import rasterio.shutil

    grid, sheets = product.frames.city.grid, iter(product.sheets)
    first = next(sheets)
    names = [*first.grids, *["status"] * (product.frames.threshold > 0)]
    west, _, _, north = grid.bounds
    profile = {
        "width": grid.cols,
        "height": grid.rows,
        "count": len(names) * len(product.hours),
        "dtype": "float64" if product.frames.raw else "float32",
        "nodata": np.nan,
        "crs": grid.crs,
        "transform": rasterio.Affine(grid.cell_size_m, 0, west, 0, -grid.cell_size_m, north),
    }
    staged = path.with_suffix(".staged")  # the COG driver can only copy a finished raster
    with rasterio.open(staged, "w", driver="GTiff", interleave="band", **profile) as raster:
        raster.update_tags(city=product.frames.city.name, status_codes=" ".join(STATUSES))
        for index, sheet in enumerate(itertools.chain([first], sheets)):
            time, grids = time_of(sheet.hour).isoformat(), {**sheet.grids, "status": sheet.status}
            for block, name in enumerate(names):
                band = block * len(product.hours) + index + 1
                from_north = grids[name][::-1]
                raster.write(from_north.astype(profile["dtype"]), band)
                raster.set_band_description(band, f"{name} {time}")
                raster.update_tags(band, variable=name, time=time, **sheet.details)
    # Nearest: an average of status codes would mean nothing.
    rasterio.shutil.copy(staged, path, driver="COG", compress="deflate", blocksize=128, resampling="nearest")


def to_dataset(city: City, sheets: Sequence[Sheet]) -> "xarray.Dataset":
    """Dimensions `time` (UTC, the start of each hour), `y` (from the south) and `x`."""
    import pyproj
    import xarray

    grid, cube, details = city.grid, ("time", "y", "x"), sheets[0].details
    mapped = {"grid_mapping": "crs"}
    variables: dict[str, object] = {
        name: (
            cube,
            np.stack([sheet.grids[name] for sheet in sheets]),
            {"long_name": _MEANINGS[name].format(**details), "units": "1", **mapped},
        )
        for name in sheets[0].grids
    }
    codes = {"flag_values": np.arange(len(STATUSES), dtype=np.int8), "flag_meanings": " ".join(STATUSES)}
    status = np.stack([sheet.status for sheet in sheets])
    variables["status"] = cube, status, {"long_name": "why a value is empty", **codes, **mapped}
    hourly = {
        name: ("time", np.array([sheet.details[name] for sheet in sheets], kind), {"long_name": name})
        for name, kind in (("revision", np.int32), ("flags", object))
        if name in details
    }
    x, y = grid.centres()
    lon, lat = grid.unproject(*np.meshgrid(x, y))
    times = np.array([sheet.hour for sheet in sheets], "datetime64[h]").astype("datetime64[s]")
    coordinates = {
        "time": ("time", times, {"standard_name": "time", "long_name": "start of the hour", "axis": "T"}),
        "y": ("y", y, {"standard_name": "projection_y_coordinate", "units": "m", "axis": "Y"}),
        "x": ("x", x, {"standard_name": "projection_x_coordinate", "units": "m", "axis": "X"}),
        "lat": (("y", "x"), lat, {"standard_name": "latitude", "units": "degrees_north"}),
        "lon": (("y", "x"), lon, {"standard_name": "longitude", "units": "degrees_east"}),
    }
    crs = {"crs": ((), np.int32(0), pyproj.CRS(grid.crs).to_cf())}
    constant = {name: detail for name, detail in details.items() if name not in hourly}
    attributes = {"Conventions": "CF-1.8", "title": city.name, "source": "nowcast", **constant}
    return xarray.Dataset({**variables, **hourly, **crs}, coordinates, attributes)


def write_netcdf(product: Sheets, path: Path) -> None:
    """xarray lays the file out with the first batch of hours, and the others are appended."""
    import h5netcdf

    city = product.frames.city
    batches = (to_dataset(city, sheets) for sheets in product.batches(_CELLS_PER_BATCH))
    first = next(batches)
    chunks = min(first.sizes["time"], DAY_HOURS), *city.grid.shape
    encoding: dict[str, dict[str, object]] = {
        **{
            str(name): {"zlib": True, "complevel": 1, "chunksizes": chunks}
            for name in first
            if first[name].ndim == 3
        },
        **{name: {"_FillValue": None} for name in ("x", "y", "lon", "lat")},
        "time": {"units": "hours since 1970-01-01 00:00:00", "calendar": "standard", "dtype": "int32"},
    }
    first.to_netcdf(path, engine="h5netcdf", unlimited_dims=["time"], encoding=encoding)
    with h5netcdf.File(path, "a") as file:
        for batch in batches:
            written = file.dimensions["time"].size
            file.resize_dimension("time", written + batch.sizes["time"])
            file["time"][written:] = batch["time"].to_numpy().astype("datetime64[h]").astype(np.int32)
            for name, variable in batch.items():
                if "time" in variable.dims:
                    file[name][written:] = variable.to_numpy()
