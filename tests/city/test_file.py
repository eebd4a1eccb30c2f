from pathlib import Path

import pytest

from nowcast.city.file import load_city
from nowcast.errors import NowcastError
from tests.support.cities import write_city


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rows = 2", "row = 2", "unknown key grid.row"),
        ("rows = 2", "", "grid.rows is missing"),
        ("rows = 2", "rows = 2000000", "over the limit"),
        ("rows = 2", "rows = ", "not valid"),
        ("EPSG:32632", "EPSG:4326", "not projected in metres"),
        ("EPSG:32632", "mercator-ish", "not a known CRS"),
        ("Europe/Rome", "Rome", "not an IANA zone"),
        ('"IT"', '"Italia"', "no holidays"),
        ('"town"', '"../town"', "ASCII letters"),
        ("[signalling]", "[signalling]\nslot_minutes = 7", "slot_minutes"),
        ("[signalling]", '[signalling]\nsites = "gone.geojson"', "there is no file"),
    ],
)
def test_a_bad_city_file_gives_one_line_that_names_the_cause(old, new, message):
    write_city()
    path = Path("city.toml")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(NowcastError, match=message) as error:
        load_city(path)
    assert "\n" not in str(error.value)


def test_paths_are_relative_to_the_city_file(tmp_path):
    Path("away").mkdir()
    assert write_city(top='store = "kept"', path="away/city.toml").store == str(tmp_path / "away" / "kept")
