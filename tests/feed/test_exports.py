import csv
import json
from pathlib import Path

import geopandas
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyproj
import pytest
import rasterio
import shapely
import xarray
from PIL import Image

from nowcast.api import Feed
from nowcast.errors import NowcastError
from nowcast.feed import rasters, tables
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from tests.support.cities import MONDAY, write_city, write_csv
from tests.support.feed import cli, publish_forecast, store_grids
from tests.support.zones import write_zones

NORTH_WEST = 500_050, 5_000_250
NORTH_WEST_DEGREES = pyproj.Transformer.from_crs(32632, 4326, always_xy=True).transform(*NORTH_WEST)


@pytest.fixture
def hot():
    """3 x 5 cells for two hours. The north-west one is hot, the south-east hidden, its neighbour missing."""
    city = write_city('kind = "presence"', rows=3, cols=5)
    grids = np.full((2, 3, 5), 20.0)
    grids[:, 2, 0], grids[:, 0, 4], grids[:, 0, 3] = [900, 901], 3, np.nan
    store_grids(city, MONDAY, grids)
    return city


def test_csv_has_the_hot_cell_and_tells_hidden_from_missing(hot):
    cli("export --out f.csv")
    with Path("f.csv").open() as file:
        rows = {
            (row["time"], row["row"], row["col"]): (row["value"], row["status"])
            for row in csv.DictReader(file)
        }
    hour = "2024-02-05T01:00:00+00:00"
    assert len(rows) == 30
    assert [rows[hour, *cell] for cell in ("20", "04", "03")] == [
        ("901.0", "ok"),
        ("", "hidden"),
        ("", "missing"),
    ]


def test_geoparquet_has_the_hot_cell_at_its_place(hot):
    cli("export --out f.parquet")
    cells = geopandas.read_parquet("f.parquet")
    assert cells.crs.to_epsg() == 32632
    assert cells[cells.contains(shapely.Point(NORTH_WEST))].value.tolist() == [900, 901]


def test_geojson_has_the_hot_cell_in_degrees(hot):
    cli("export --out f.geojson")
    features = json.loads(Path("f.geojson").read_text())["features"]
    point = shapely.Point(NORTH_WEST_DEGREES)
    found = [one["properties"] for one in features if shapely.geometry.shape(one["geometry"]).contains(point)]
    assert [(one["time"], one["value"]) for one in found] == [
        ("2024-02-05T00:00:00+00:00", 900),
        ("2024-02-05T01:00:00+00:00", 901),
    ]


def test_geotiff_is_cloud_optimised_with_the_hot_cell_at_its_place(hot):
    cli("export --out f.tif")
    with rasterio.open("f.tif") as raster:
        assert (raster.crs.to_epsg(), raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == (32632, "COG")
        assert raster.descriptions[1] == "value 2024-02-05T01:00:00+00:00"
        assert next(raster.sample([NORTH_WEST])).tolist() == [900, 901, 0, 0]
        assert raster.read(3)[2].tolist() == [0, 0, 0, 2, 1]


def test_a_tiff_reader_without_gdal_finds_the_hot_cell():
    city = write_city(rows=3, cols=5)
    store_grids(city, MONDAY, np.where(np.arange(15).reshape(1, 3, 5) == 10, 900.0, 20))
    cli("export --out f.tif")
    with Image.open("f.tif") as image:
        assert np.array(image)[0].tolist() == [900, 20, 20, 20, 20]
        assert (image.tag_v2[33922][3:5], image.tag_v2[33550][:2]) == ((500_000, 5_000_300), (100, 100))


def test_gdal_reads_the_netcdf_and_finds_the_hot_cell(hot, monkeypatch):
    monkeypatch.setattr(rasters, "_CELLS_PER_BATCH", 1)  # so that the second hour is appended
    cli("export --out f.nc")
    with rasterio.open("netcdf:f.nc:value") as raster:
        assert raster.crs.to_epsg() == 32632
        assert next(raster.sample([NORTH_WEST])).tolist() == [900, 901]
    with h5py.File("f.nc") as file:
        assert file["time"][:].tolist() == [MONDAY, MONDAY + 1]
        assert (file["lon"][2, 0], file["lat"][2, 0]) == pytest.approx(NORTH_WEST_DEGREES)
    with xarray.open_dataset("f.nc", engine="h5netcdf") as stored:
        xarray.testing.assert_equal(stored, Feed().frames())
        assert stored.status[1, 0].values.tolist() == [0, 0, 0, 2, 1]


def test_a_forecast_carries_its_bounds_and_model_in_every_format(hot):
    for extension in ("csv", "parquet", "geojson", "tif", "nc"):
        cli(f"forecast --hours 2 --out f.{extension}")
        value, lower, upper, details = hot_forecast(extension)
        assert lower <= value == 901 <= upper
        assert (details["model_version"], details["unit"]) == ("baseline", "people")
        assert pd.Timestamp(details["issued"]) == pd.Timestamp("2024-02-05T02:00Z")


def hot_forecast(extension):
    if extension == "tif":
        with rasterio.open("f.tif") as raster:
            value, _, lower, _, upper, *_ = next(raster.sample([NORTH_WEST]))
            details = raster.tags(1)
    elif extension == "nc":
        with xarray.open_dataset("f.nc", engine="h5netcdf") as stored:
            cell, details = stored.sel(x=NORTH_WEST[0], y=NORTH_WEST[1]).isel(time=0).load(), stored.attrs
            value, lower, upper = cell.value, cell.lower, cell.upper
    else:
        read = {"csv": pd.read_csv, "parquet": pd.read_parquet, "geojson": geopandas.read_file}[extension]
        details = read(f"f.{extension}").query("row == 2 and col == 0").iloc[0]
        value, lower, upper = details[["value", "lower", "upper"]]
    return value, lower, upper, details


def test_a_raw_export_is_a_plain_sum_and_private(monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_ROWS", 10)
    city, random = write_city(more="[people]\nfactor = 3"), np.random.default_rng(0)
    times = [f"2024-02-05T{hour:02}:{minute:02}Z" for hour in range(5) for minute in (0, 50)]
    rows = [(time, site, random.uniform(0, 1e7)) for time in times for site in range(1, 7)]
    ingest(city, [write_csv(*(f"{time},{site},{value!r}" for time, site, value in rows))])
    cli("export --raw --out f.csv")
    exported, sums = pd.read_csv("f.csv"), np.array([row[2] for row in rows]).reshape(5, 2, 6).sum(axis=1)
    assert exported.value.to_numpy() == pytest.approx(sums.ravel(), rel=1e-14)
    assert (set(exported.unit), set(exported["flags"])) == ({"activity"}, {"raw"})
    assert Path("f.csv").stat().st_mode & 0o077 == 0


def test_a_running_hour_is_exported_and_flagged():
    rows = [f"2024-02-05T0{minute // 60}:{minute % 60:02}Z,1,0.5" for minute in range(0, 80, 10)] * 10
    ingest(write_city('kind = "activity"\nslot_minutes = 10'), [write_csv(*rows)])
    cli("export --out f.csv")
    assert pl.read_csv("f.csv").select("value", "flags").drop_nulls().rows() == [(30, ""), (10, "running")]


def test_a_range_is_local_time_and_leaves_out_its_end(simulated):
    cli("export --start 2024-02-06 --end 2024-02-06T03:00 --out f.csv")
    times = pl.read_csv("f.csv")["time"].unique().sort()
    assert [time[8:13] for time in times] == ["05T23", "06T00", "06T01"]


def test_an_export_that_fails_leaves_the_earlier_file(hot, monkeypatch):
    Path("f.csv").write_text("earlier")
    whole = Frames.span

    def damaged(frames, hours):
        yield from whole(frames, hours[:1])
        raise NowcastError("damaged")

    monkeypatch.setattr(Frames, "span", damaged)
    monkeypatch.setattr(tables, "_BATCH_ROWS", 1)
    with pytest.raises(NowcastError, match="damaged"):
        cli("export --out f.csv")
    assert Path("f.csv").read_text() == "earlier"
    assert not list(Path().glob(".nowcast-*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out f.xlsx", "names no format"),
        ("--out nowhere/f.csv", "a folder that exists"),
        ("--out f.csv --start 2025-01-01", "ask for hours from 2024-02-05T00:00"),
        ("--out f.csv --start tomorrow", "cannot be used"),
        ("--out f.csv --start 2024-02-06 --end 2024-02-05", "ends before"),
        ("--out f.csv --zones", "has no zones"),
        ("--out f.csv --zones --raw", "only from published"),
    ],
)
def test_a_mistake_names_its_fix(hot, options, message):
    with pytest.raises(NowcastError, match=message):
        cli(f"export {options}")


def test_zone_files_and_notebooks_agree_and_a_name_stays_text():
    write_zones({"=SUM(A1)": (0, 0, 1, 2), 'Città, "vecchia"': (1, 0, 3, 2)})
    city = write_city(more='[zones]\nfile = "zones.geojson"')
    store_grids(city, MONDAY, np.full((75, 2, 3), 10.0) * np.where(np.arange(75) == 74, 2, 1)[:, None, None])
    publish_forecast(city)
    cli("export --zones --out z.csv")
    last = pd.read_csv("z.csv").tail(2)
    assert last.zone.tolist() == ["'=SUM(A1)", 'Città, "vecchia"']
    assert last[["value", "usual", "per_km2"]].to_numpy().ravel() == pytest.approx(
        [40, 20, 2000, 80, 40, 2000], rel=1e-3
    )
    assert set(last.level) == {"far above"}

    cli("forecast --zones --out z.geojson")
    written, feed = geopandas.read_file("z.geojson"), Feed()
    assert written.zone.tolist() == feed.zones().zone.tolist()[:2] == ["=SUM(A1)", 'Città, "vecchia"']
    assert written.value.tolist() == pytest.approx(feed.zone_forecast().value.tolist()[:2])
    assert (written.lower <= written.value).all()
    assert feed.forecast().sizes == {"time": 24, "y": 2, "x": 3}
    assert (feed.cells().value.sum(), feed.cells("2024-02-06").value.sum()) == (120, 60)
    store_grids(city, MONDAY + 75, np.full((1, 2, 3), 10.0))
    assert feed.forecast().time[0] == np.datetime64(MONDAY + 76, "h")  # though no worker has published it
