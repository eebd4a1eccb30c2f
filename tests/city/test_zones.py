from pathlib import Path

import numpy as np
import pytest

from nowcast.city.file import load_city
from nowcast.city.zones import load_zones
from nowcast.demo.districts import write_districts
from nowcast.errors import NowcastError
from nowcast.records.sites import load_sites
from tests.support.cities import write_city, write_csv
from tests.support.zones import write_zones

ZONES = '[zones]\nfile = "zones.geojson"\n'


def test_a_zone_takes_each_cell_by_its_share_of_the_area():
    write_zones({"Half": (0, 0, 1.5, 1), "Over the edge": (2, 1, 9, 9), "Elsewhere": (50, 50, 60, 60)})
    zones = load_zones(write_city(more=ZONES))
    assert zones.names == ("Half", "Over the edge")
    grid = np.array([[10, 20, 30], [40, 50, 60.0]])
    assert zones.totals(grid) == pytest.approx([20, 60])
    grid[1, 2] = np.nan
    assert np.isnan(zones.totals(grid)[1])


def test_a_city_without_zones_has_none():
    assert load_zones(write_city()).totals(np.ones((4, 2, 3))).shape == (4, 0)


def test_the_simulated_districts_fill_the_grid():
    write_districts(Path("zones.geojson"), write_city(rows=24, cols=32).grid)
    zones = load_zones(write_city(rows=24, cols=32, more=ZONES))
    assert len(zones) == 12
    assert zones.matrix.sum(axis=0) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("setting", "message"), [('name = "nom"', "one of: name"), ("capacity = { Wets = 5 }", "named 'Wets'")]
)
def test_a_wrong_name_is_refused(setting, message):
    write_zones({"West": (0, 0, 1, 1)})
    with pytest.raises(NowcastError, match=message):
        load_zones(write_city(more=ZONES + setting))


def test_milans_districts_cover_the_centre_once(data):
    city = load_city(data / "milan/week.toml")
    settings = city.zones.model_copy(update={"file": data / "milan/districts.geojson", "name": "NIL"})
    zones = load_zones(city.model_copy(update={"zones": settings}))
    assert "LORETO" in zones.names
    assert np.median(zones.matrix.sum(axis=0)) == pytest.approx(1, abs=1e-3)


def test_seouls_districts_hold_all_of_its_people_even_in_cells_at_its_edge(data):
    city = load_city(data / "seoul/population.toml")
    settings = city.zones.model_copy(update={"file": city.signalling.sites, "name": "site"})
    zones, sites = load_zones(city.model_copy(update={"zones": settings})), load_sites(city)
    grid = (sites.matrix(city.grid) @ np.ones(len(sites))).reshape(city.grid.shape)
    assert zones.totals(grid).sum() == pytest.approx(424, rel=1e-3)


def test_zones_work_with_masts():
    write_zones({"West": (0, 0, 1, 2)})
    write_csv("1,9.001,45.154", header="site,lon,lat", path="masts.csv")
    assert load_zones(
        write_city('kind = "events"\nsites = "masts.csv"', more=ZONES)
    ).matrix.sum() == pytest.approx(2, rel=1e-3)
