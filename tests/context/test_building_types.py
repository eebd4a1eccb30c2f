import json
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import torch
from typer.testing import CliRunner

from nowcast.city.layers import Source
from nowcast.cli.main import app
from nowcast.context import building_types, outlines
from nowcast.context.building_features import building_features
from nowcast.context.building_types import score_types
from nowcast.context.city_map import read_map
from nowcast.errors import NowcastError
from tests.support.cities import write_city
from tests.support.maps import square, town

ELL = shapely.Polygon([(0, 0), (40, 0), (40, 10), (10, 10), (10, 30), (0, 30)])
COURT = shapely.box(0, 0, 40, 20) - shapely.box(12, 6, 28, 14)


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(outlines, "_STEPS", 5)


def nowcast(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_an_outline_is_drawn_with_its_long_side_across_however_it_lies():
    x, y = np.meshgrid(*[np.arange(0.5, 20)] * 2)
    expected = shapely.contains_xy(COURT, 2 * x, 2 * y - 10)
    turned = shapely.affinity.translate(shapely.affinity.rotate(COURT.reverse(), 37), 5e5, 5e6)
    for picture in outlines.draw(np.array([COURT, turned]), 20):
        np.testing.assert_allclose(picture, expected, atol=1e-3)


def test_the_autoencoder_learns_to_redraw_outlines(monkeypatch):
    monkeypatch.setattr(outlines, "_STEPS", 100)
    shapes = np.array([ELL, COURT, shapely.box(0, 0, 9, 9)])
    pictures = torch.from_numpy(outlines.draw(shapes, 16))
    error = (outlines.fit_autoencoder(shapes, 16)(pictures) - pictures).square().mean()
    assert error < 0.2 * pictures.var(0, correction=0).mean()


@pytest.mark.parametrize("px", [9, 50, 256])
def test_the_autoencoder_takes_any_size(px):
    assert outlines.Autoencoder(px)(torch.zeros(2, px, px)).shape == (2, px, px)


def test_no_feature_depends_on_any_buildings_tags():
    def features(retag):
        extract = town(retag)
        extract.node(25, 28, **retag("house"))
        extract.multipolygon([extract.way(square(400, 400, 30), amenity="cafe")], building="yes")
        extract.node(300, 300, amenity="bank")
        return building_features(read_map([Source(path=extract.write())]), 8)

    plain = features(lambda tag: {"building": tag})
    telling = features(
        lambda _: {"building": "church", "shop": "bakery", "amenity": "school", "landuse": "retail"}
    )

    pd.testing.assert_frame_equal(plain, telling)
    assert "pois_food_walk" not in plain
    away = np.hypot(plain["location_x"] - 500_300, plain["location_y"] - 5_000_300)
    np.testing.assert_array_equal(plain["pois_office_walk"], away <= 400)


def test_unknown_types_are_filled_in_and_mapped_ones_stay():
    extract = town()
    extract.way(square(400, 25, 9), building="warehouse")  # looks like a house
    extract.way(square(430, 25, 9), building="Cabin")
    extract.way(square(460, 25, 9), building="=1+1")

    scores = json.loads(nowcast("buildings", extract.write(), "--json", "--add=cabin=holiday", "--out=b.csv"))

    assert scores["blocks"]["accuracy"] > 0.95 and scores["random"]["weighted_f1"] > 0.9
    assert scores["blocks"]["macro_f1"] < 0.61  # two of five classes have one example, and are never learnt
    assert scores["majority_share"] == 42 / 104
    table = pd.read_csv("b.csv")
    mapped, predicted = table[~table["predicted"]], table[table["predicted"]]
    assert set(zip(mapped["building"], mapped["type"], strict=True)) == {
        *(("house", "residential"), ("shed", "ancillary"), ("retail", "commercial")),
        *(("warehouse", "industrial"), ("Cabin", "holiday")),
    }
    assert mapped["probability"].isna().all() and predicted["probability"].between(0.2, 1).all()
    assert list(predicted["type"][:-1]) == ["residential", "ancillary", "commercial"] * 6
    assert predicted["building"].iloc[-1] == "'=1+1"


def test_a_file_of_outlines_alone_will_do_with_a_grid_search(monkeypatch):
    monkeypatch.setattr(building_types, "_SEARCH", {"min_data_in_leaf": [1000, 3]})
    found = read_map([Source(path=town().write())]).buildings
    found[["tag", "geometry"]].rename(columns={"tag": "use"}).to_file("town.gpkg")

    assert "18 predicted" in nowcast("buildings", "town.gpkg", "--column=use", "--grid-search")

    filled = geopandas.read_file("town-buildings.gpkg")
    assert filled["type"].value_counts().to_dict() == {"residential": 48, "ancillary": 48, "commercial": 24}
    with pytest.raises(NowcastError, match="being read"):
        nowcast("buildings", "town.gpkg", "--out=town.gpkg")


def test_blocks_do_not_reward_remembering_where_a_type_is():
    square_of = np.arange(2400) // 40
    x = 500 * square_of + np.random.default_rng(0).uniform(10, 490, len(square_of))
    kinds = np.where(square_of % 2, "residential", "industrial")
    buildings = geopandas.GeoDataFrame({"kind": kinds}, geometry=shapely.points(x, 5))

    scores = score_types(buildings, pd.DataFrame({"location_x": square_of}))

    assert scores["random"]["macro_f1"] > 0.9 and scores["blocks"]["macro_f1"] < 0.6


def test_a_map_with_too_few_types_gives_layers_but_no_predictions():
    untyped = town(lambda _: {"building": "yes"}).write()
    with pytest.raises(NowcastError, match="too few"):
        nowcast("buildings", untyped)
    assert not list(Path().glob("*.gpkg"))
    write_city()
    assert "building_share_unknown" in nowcast("context", untyped)


def test_layers_hold_the_predicted_types():
    write_city(more='[context]\nsources = ["map.osm.pbf"]')
    town().write()
    printed = nowcast("context")
    assert "Predicted 18" in printed and "building_share_ancillary" in printed and "unknown" not in printed


def test_untyped_buildings_on_industrial_land_teach_what_a_factory_looks_like():
    def factories(on_industrial_land):
        """The 30 untyped ones are smaller than any that is mapped."""
        kinds = ["residential"] * 60 + ["industrial"] * 20 + ["unknown"] * 30
        areas = np.array([200] * 60 + [900] * 20 + [120] * 30)
        buildings = geopandas.GeoDataFrame({"kind": kinds}, geometry=shapely.box(0, 0, areas, 1))
        land = [80] * 80 + [-5 if on_industrial_land else 80] * 30
        features = pd.DataFrame({"shape_area": areas, "landuse_industrial": land})
        return list(building_types.fill_types(buildings, features)["kind"][80:])

    assert factories(True) == ["industrial"] * 30
    assert factories(False) == ["residential"] * 30
