import gzip
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import shapely
from shapely import LineString, Point, box

from nowcast.city.file import load_city
from nowcast.city.layers import Source
from nowcast.context import city_map
from nowcast.context.city_map import read_map
from nowcast.context.layer_store import read_layers
from nowcast.context.rebuild import is_stale, rebuild
from nowcast.errors import NowcastError
from nowcast.frames.store import Store
from tests.support.cities import write_city
from tests.support.maps import Extract, square, write_shapes


def layers_of(*sources):
    city = write_city()
    rebuild(city, [Source.model_validate(source) for source in sources])
    return read_layers(Store(city), city.grid)


def close(layer, expected):
    np.testing.assert_allclose(layer, expected, rtol=0.005, atol=1e-6)


def test_an_extract_becomes_layers():
    extract = Extract()
    extract.way(square(10, 10, 20), building="house")
    extract.way(square(80, 40, 40), building="retail", shop="bakery")  # half in each of two cells
    extract.way(square(210, 110, 10), building="yes")
    outer, courtyard = extract.way(square(110, 110, 80)), extract.way(square(130, 130, 40))
    extract.multipolygon([outer, courtyard], landuse="industrial")
    extract.way([(50, 150), (250, 150)], highway="primary")
    extract.way([(210, 20), (260, 20)], highway="service", service="driveway")
    extract.node(20, 180, amenity="cafe")

    layers = layers_of(extract.write())

    close(layers["building_coverage"], [[0.12, 0.08, 0], [0, 0, 0.01]])
    close(layers["building_share_residential"], [[1 / 3, 0, 0], [0, 0, 0]])
    close(layers["building_share_commercial"], [[2 / 3, 1, 0], [0, 0, 0]])
    close(layers["building_share_unknown"], [[0, 0, 0], [0, 0, 1]])
    close(layers["building_entropy"], [[np.log(3) - 2 / 3 * np.log(2), 0, 0], [0, 0, 0]])
    close(layers["landuse_industrial"], [[0, 0, 0], [0, 80**2 - 40**2, 0]])
    close(layers["road_density_main"], [[0, 0, 0], [5, 10, 5]])
    close(layers["road_density_driveway"], [[0, 0, 5], [0, 0, 0]])
    close(layers["road_crossings"], [[0, 0, 0], [1, 1, 1]])
    close(layers["poi_food"], [[0, 0, 0], [1, 0, 0]])
    assert layers["poi_shop"].sum() == 1


def test_broken_outlines_are_repaired_or_counted():
    extract = Extract()
    extract.way([(0, 0), (20, 20), (20, 0), (0, 20), (0, 0)], building="house")  # a bow tie
    extract.way([(50, 0), (70, 0), (70, 20), None, (50, 0)], building="house")
    extract.way([(100, 0), (120, 0), (120, 20)], building="house")  # never closed
    extract.way([(150, 0), None, (170, 0), (150, 0)], building="house")
    extract.multipolygon([999], building="school")
    extract.way([(0, 50), (10, 50), None, (90, 50), (100, 50)], highway="residential")

    found = read_map([Source(path=extract.write())])

    close(found.buildings.area, [200, 200, 200])
    assert (found.repaired["buildings"], found.dropped["buildings"]) == (3, 2)
    close(found.roads.length, [20])


def test_a_vector_file_keeps_its_own_classes_and_replaces_the_extracts_theme():
    extract = Extract()
    extract.way(square(10, 10, 50), landuse="forest")
    extract.node(20, 180, amenity="cafe")
    classes = ["Green urban areas", "Green urban areas", "Continuous urban fabric (S.L. > 80%)"]
    plots = [box(0, 0, 60, 100), box(40, 0, 80, 100), box(100, -50, 350, 250)]
    atlas = write_shapes("atlas.gpkg", plots, "EPSG:3035", class_2018=classes)

    layers = layers_of(extract.write(), atlas)

    assert set(layers) == {"poi_food", "landuse_green_urban_areas", "landuse_continuous_urban_fabric_s_l_80"}
    close(layers["landuse_green_urban_areas"], [[8000, 0, 0], [0, 0, 0]])
    close(layers["landuse_continuous_urban_fabric_s_l_80"], [[0, 1e4, 1e4], [0, 1e4, 1e4]])


def test_classes_that_differ_only_in_their_vowel_marks_stay_apart():
    plots = write_shapes("plan.gpkg", [box(0, 0, 9, 9), box(10, 0, 19, 9)], landuse=["खेती", "खेत"])
    assert set(layers_of(plots)) == {"landuse_खेती", "landuse_खेत"}


def test_a_park_in_an_export_of_all_features_is_no_building():
    shapes = [box(0, 0, 100, 100), box(0, 0, 10, 10), box(20, 0, 30, 10), box(40, 0, 50, 10)]
    tags = {"building": [None, "house", None, "no"], "leisure": ["park", None, None, None]}
    layers = layers_of(write_shapes("export.gpkg", shapes, **tags))
    close(layers["building_coverage"], [[0.02, 0, 0], [0, 0, 0]])


def test_pois_may_be_a_parquet_table_and_classes_may_be_numbers():
    pl.DataFrame({"lon": [9.0005], "lat": [45.154], "type": ["cafe"]}).write_parquet("pois.parquet")
    plots = write_shapes("plan.gpkg", [box(0, 0, 9, 9)] * 2, code_2018=[11100, None])
    assert set(layers_of("pois.parquet", plots)) == {"poi_food", "landuse_11100", "landuse_other"}


def test_a_road_along_a_border_counts_once():
    layers = layers_of(write_shapes("roads.shp", [LineString([(100, 10), (100, 90)])]))
    assert set(layers) == {"road_density_all"}
    close(layers["road_density_all"], [[0, 8, 0], [0, 0, 0]])


def test_the_real_milan_layers_match_a_spatial_join(data):
    import geopandas
    import pandas as pd

    city = load_city(data / "milan/first-week.toml")
    sources = [Source(path=data / "milan" / name) for name in ("amenities.csv", "streets.parquet")]
    layers = rebuild(city, sources).layers

    cells = city.grid.boxes()
    amenities = pd.read_csv(sources[0].path)
    points = geopandas.GeoSeries.from_xy(amenities.lon, amenities.lat, crs=4326).to_crs(city.grid.crs)
    streets = geopandas.read_parquet(sources[1].path).to_crs(city.grid.crs)
    pois = sum(layer for name, layer in layers.items() if name.startswith("poi_"))
    close(pois.ravel(), [points.within(cell).sum() for cell in cells])
    metres = layers["road_density_all"].ravel() * 235**2 / 1000
    close(metres, [streets.clip(cell).length.sum() for cell in cells])


@pytest.mark.parametrize(("name", "outlines"), [("helsinki", 500), ("reisterstown", 27_567)])
def test_real_extracts_load_as_they_are(data, name, outlines):
    found = read_map([Source(path=data / f"osm/{name}.osm.pbf")])
    assert len(found.buildings) + found.dropped["buildings"] == outlines
    assert found.buildings.is_valid.all() and len(found.roads) and len(found.land_use) and len(found.pois)


def test_layers_are_stale_when_a_source_or_the_grid_changes():
    listed = '[context]\nsources = [{ path = "pois.shp", column = "kind" }]'
    write_shapes("pois.shp", [Point(5, 5)], kind=["cafe"])
    assert not is_stale(write_city())
    city = write_city(more=listed)
    assert is_stale(city)

    rebuild(city, city.context.sources)
    Path("pois.shp").touch()
    assert not is_stale(city)
    assert is_stale(write_city(more=listed, rows=4))
    write_shapes("pois.shp", [Point(5, 5)], kind=["bar"])
    assert is_stale(city)


def test_bad_sources_are_refused_and_the_layers_stay(monkeypatch):
    good = write_shapes("good.geojson", [Point(5, 5), None, shapely.Point()], "EPSG:4326")
    before = layers_of(good)
    Path("cut.osm.pbf").write_bytes(gzip.compress(b"not a map"))
    Path("notes.gpkg").write_text("not a map")
    Path("swapped.csv").write_text("lon,lat\n45.154,9.001\nnone,\n")
    write_shapes("bare.shp", [Point(5, 5)]).with_suffix(".prj").unlink()
    monkeypatch.setattr(city_map, "MAX_BUILDINGS", 1)
    refusals = [
        ("absent.gpkg", "no file"),
        ("cut.osm.pbf", "cannot be read"),
        ("notes.gpkg", "cannot be read"),
        ("swapped.csv", "swapped"),
        ("bare.shp", "CRS"),
        (Extract().write(), "no buildings"),
        ({"path": good, "column": "sort"}, "no column 'sort'"),
        (write_shapes("many.gpkg", [box(0, 0, 1, 1)] * 2, building=["hut"] * 2), "over 1 buildings"),
    ]
    for source, reason in refusals:
        with pytest.raises(NowcastError, match=reason):
            layers_of(source)

    city = write_city()
    assert read_layers(Store(city), city.grid).keys() == before.keys() == {"poi_all"}
