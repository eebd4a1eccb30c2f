import geopandas
import numpy as np
import polars as pl
import pytest
from scipy.spatial import KDTree

from nowcast.errors import NowcastError
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from nowcast.records.sites import load_sites
from tests.support.cities import MONDAY, write_city, write_csv
from tests.support.hangzhou import errors
from tests.support.streams import at

ORIGIN = np.array([500_000, 5_000_000])


def city_with(places, kind="activity", more=()):
    """Masts 1, 2, ... at `places`, in metres from the corner of a 2 km grid."""
    lon, lat = write_city().grid.unproject(*(ORIGIN + np.array(places, float)).T)
    lines = [f"{site},{x},{y}" for site, (x, y) in enumerate(zip(lon, lat, strict=True), 1)]
    write_csv(*lines, *more, header="site,lon,lat", path="masts.csv")
    return write_city(f'kind = "{kind}"\nsites = "masts.csv"\nmasts = {{ range_m = 500 }}', rows=20, cols=20)


def test_the_matrix_is_what_random_points_and_a_kernel_give():
    places = np.array([(900, 1000), (1300, 1100), (900, 1000), (30, 40), (-150, 1500)])
    city, random = city_with(places), np.random.default_rng(0)
    matrix = load_sites(city).matrix(city.grid).toarray()
    np.testing.assert_allclose(matrix.sum(axis=0), [1, 1, 1, 1, 0])
    np.testing.assert_array_equal(matrix[:, 0], matrix[:, 2])
    points = random.uniform(400, 1500, (1_000_000, 2))
    distance, nearest = KDTree(places[:2]).query(points)
    points = points[(nearest == 0) & (distance < 500)]
    cells = city.grid.cell_at(*(ORIGIN + points + random.normal(0, 150, points.shape)).T)
    np.testing.assert_allclose(
        matrix[:, 0], np.bincount(cells[cells >= 0], minlength=400) / len(cells), atol=8e-4
    )


@pytest.mark.parametrize("places", [[(1000, 1000)], [(500, 1000), (1000, 1000), (1500, 1000)]])
def test_one_mast_or_a_row_of_them_keeps_its_total(places):
    city = city_with(places)
    np.testing.assert_allclose(load_sites(city).matrix(city.grid).sum(axis=0), 1)


def test_spreading_is_a_fifth_nearer_the_truth_than_the_masts_cell(data):
    spread, in_mast_cell = errors(data)
    assert spread < 0.8 * in_mast_cell


def test_a_mast_at_zero_is_reported_and_put_nowhere():
    city = city_with([(1000, 1000)], more=["2,0,0", "3,45.16,9.01", "4,,"])
    loaded = ingest(city, [write_csv(*(f"{at(0)},{site},10" for site in (1, 2, 3, 4)))])
    assert loaded.rejected == {"mast is at (0, 0) or far from the grid": 3}
    assert "such as site" in loaded.notes[0]
    assert np.nansum(Frames(city).read(MONDAY).values) == pytest.approx(10)


def test_a_swapped_mast_table_is_refused():
    city = city_with([(1000, 1000)])
    pl.read_csv("masts.csv").rename({"lon": "lat", "lat": "lon"}).write_csv("masts.csv")
    with pytest.raises(NowcastError, match="lon and lat are swapped"):
        load_sites(city)


def test_a_tie_goes_to_the_larger_id_and_a_point_to_the_nearest_mast():
    city = city_with([(100 * site, 1000) for site in range(1, 11)], "events")
    masts = pl.read_csv("masts.csv").reverse()
    points = geopandas.points_from_xy(masts["lon"], masts["lat"], crs=4326)
    geopandas.GeoDataFrame({"site": masts["site"]}, geometry=points).to_file("masts.geojson")
    city = write_city('kind = "events"\nsites = "masts.geojson"', rows=20, cols=20)
    rows = [f"{at(0)},10,,,a", f"{at(0)},9,,,a", f"{at(0)},,{masts['lon'][-2] + 1e-4},{masts['lat'][-2]},b"]
    ingest(city, [write_csv(*rows, header="time,site,lon,lat,device")])
    stored = pl.read_parquet(city.folder / "store/counts/*/*.parquet").filter(minute=50)
    assert stored.select("site", "total").rows() == [("2", 1), ("10", 1)]


def test_an_hour_keeps_a_mast_that_has_left_the_table():
    ingest(city_with([(500, 500), (1500, 1500)]), [write_csv(f"{at(0)},2,10")])
    pl.read_csv("masts.csv").with_columns(site=pl.Series([3, 4])).write_csv("masts.csv")
    city = write_city('kind = "activity"\nsites = "masts.csv"', rows=20, cols=20)
    ingest(city, [write_csv(f"{at(0)},3,5")])
    assert np.nansum(Frames(city).read(MONDAY).values) == pytest.approx(15)
