import geopandas
import numpy as np
import polars as pl
import pytest
import shapely

from nowcast.errors import NowcastError
from nowcast.records.sites import load_sites
from tests.support.cities import write_city


def city_with(**boxes):
    shapes = [shapely.box(*np.add(box, [500000, 5000000] * 2)) for box in boxes.values()]
    geopandas.GeoDataFrame({"site": list(boxes)}, geometry=shapes, crs=32632).to_crs(4326).to_file(
        "sites.geojson"
    )
    return write_city('kind = "activity"\nsites = "sites.geojson"')


def test_polygons_spread_by_area_and_keep_their_total_on_the_grid():
    city = city_with(wide=(50, 0, 250, 100), half_outside=(200, 100, 400, 200))
    matrix = load_sites(city).matrix(city.grid).toarray()
    np.testing.assert_allclose(matrix[:, 1], [0.25, 0.5, 0.25, 0, 0, 0], atol=1e-7)
    np.testing.assert_allclose(matrix[:, 0], [0, 0, 0, 0, 0, 0.5], atol=1e-7)
    assert np.count_nonzero(matrix) == 4


def test_sites_that_all_miss_the_grid_are_refused():
    with pytest.raises(NowcastError, match="lies on the grid"):
        load_sites(city_with(far=(5000, 5000, 5100, 5100)))


def test_padded_ids_name_the_same_site():
    positions = load_sites(write_city()).positions(pl.Series(["3", "003", " 3.0", "30", "", None]))
    assert positions.to_list() == [2, 2, 2, None, None, None]
