from pathlib import Path

import numpy as np
import pytest

from nowcast.city.file import load_city
from nowcast.city.zones import load_zones
from nowcast.demo.districts import write_districts
from nowcast.errors import NowcastError
from tests.support.cities import write_city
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
