from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
from typer.testing import CliRunner

from nowcast.city.file import load_city
from nowcast.cli.main import app
from nowcast.errors import NowcastError
from tests.support.cities import write_csv

SYDNEY = (151.1, -33.95, 151.3, -33.8)


def init(*options):
    arguments = ["init", "--timezone", "Australia/Sydney", "--kind", "activity", *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_box_and_a_boundary_file_give_the_same_tight_grid():
    geopandas.GeoSeries([shapely.box(*SYDNEY)], crs=4326).to_crs(3857).to_file("edge.gpkg")
    init("--bbox", ", ".join(map(str, SYDNEY)), "--country", "au")
    init("--boundary", "edge.gpkg", "-c", "other.toml")
    grid = load_city(Path("city.toml")).grid
    assert grid == load_city(Path("other.toml")).grid
    assert grid.crs == "EPSG:32756"
    west, south, east, north = SYDNEY
    corners = grid.cell_at(*grid.project(np.array([west, west, east, east]), np.array([south, north] * 2)))
    rows, cols = np.divmod(corners, grid.cols)
    assert (rows.min(), rows.max(), cols.min(), cols.max()) == (0, grid.rows - 1, 0, grid.cols - 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either --bbox or --boundary"),
        (["--bbox", "150,-35,150.1,-34.9", "-c", "nowhere/city.toml"], "a folder that exists"),
        (["--bbox", "1,2,3"], "not a box"),
        (["--bbox", "-33.95,151.1,-33.8,151.3"], "longitudes first"),
        (["--bbox", "140,-40,150,-30"], "degrees across"),
        (["--bbox", "150,-35,152,-33", "--cell-size", "10"], "larger cells"),
        (["--bbox", "150,-35,150.1,-34.9", "--sites", "masts.csv"], "No mast"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(options, message):
    write_csv("1,9.1,45.4", header="site,lon,lat", path="masts.csv")
    with pytest.raises(NowcastError, match=message):
        init(*options)
    assert not Path("city.toml").exists()


@pytest.mark.parametrize(
    ("timezone", "lon", "lat"),
    [
        ("Europe/Rome", 9.16, 45.45),
        ("Europe/London", -3.2, 55.9),
        ("America/New_York", -71.1, 42.3),
        ("Asia/Kolkata", 72.8, 19.0),
        ("Africa/Johannesburg", 18.4, -33.9),
    ],
)
def test_a_box_with_latitudes_first_is_refused_although_it_is_a_place(timezone, lon, lat):
    with pytest.raises(NowcastError, match=f"longitudes first: {lon},{lat},"):
        init("--timezone", timezone, "--bbox", f"{lat},{lon},{lat + 0.1},{lon + 0.1}")
    assert init("--timezone", timezone, "--bbox", f"{lon},{lat},{lon + 0.1},{lat + 0.1}").exit_code == 0


@pytest.mark.parametrize(
    ("timezone", "box"),
    [
        ("Europe/Moscow", "47.4,42.9,47.6,43.0"),  # Makhachkala, whose mirror image is nearer to Moscow
        ("Africa/Cairo", "31.2,30.0,31.3,30.1"),
        ("UTC", "45.4,9.1,45.5,9.2"),
    ],
)
def test_a_box_that_may_be_meant_is_taken(timezone, box):
    assert init("--timezone", timezone, "--bbox", box).exit_code == 0


def test_a_city_file_is_never_overwritten():
    Path("city.toml").write_text("mine")
    with pytest.raises(NowcastError, match="exists already"):
        init("--bbox", "150,-35,150.1,-34.9")
    assert Path("city.toml").read_text() == "mine"
