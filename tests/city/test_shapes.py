import json
from pathlib import Path

import pytest

from nowcast.city.shapes import read_shapes
from nowcast.city.zones import load_zones
from nowcast.errors import NowcastError
from tests.support.cities import write_city

RING = [[8.9, 45.1], [9.1, 45.1], [9.1, 45.2], [8.9, 45.2], [8.9, 45.1]]


def feature(ring=RING, name="Centre", **changes):
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "properties": {"name": name}, "geometry": geometry, **changes}


def write(*features):
    Path("map.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return Path("map.geojson")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (feature(type="feature"), 'type is not "Feature"'),
        (feature(geometry=None), "feature 2 has no readable geometry"),
        (feature([[x * 1e5, y * 1e5] for x, y in RING]), "not longitude and latitude"),
    ],
)
def test_a_feature_that_cannot_be_placed_is_never_passed_over(second, message):
    with pytest.raises(NowcastError, match=message):
        read_shapes(write(feature(), second))


def test_a_file_of_several_layers_is_refused():
    for layer in ("regions", "districts"):
        read_shapes(write(feature())).to_file("map.gpkg", layer=layer)
    with pytest.raises(NowcastError, match="layers regions, districts"):
        read_shapes(Path("map.gpkg"))


@pytest.mark.filterwarnings("ignore:Non closed ring")
def test_a_ring_that_is_left_open_is_closed():
    closed, left_open = read_shapes(write(feature(), feature(RING[:-1]))).geometry
    assert closed.equals(left_open)


def test_a_zone_is_one_however_its_name_is_padded_or_accented():
    write(feature(name="Cant\u00f9"), feature(name="Cantu\u0300 "))
    assert load_zones(write_city(more='[zones]\nfile = "map.geojson"')).names == ("Cant\u00f9",)
