import numpy as np
import pandas as pd
import pytest

from nowcast.errors import NowcastError
from nowcast.feed.people import fit_people
from nowcast.frames.derive import Frames
from tests.support.cities import MONDAY, write_city, write_csv
from tests.support.feed import cli, store_grids

RESIDENTS = '[people]\nresidents = "residents.csv"'
HOMES = np.arange(1, 17).reshape(4, 4) * 100.0


def town(kind="activity", homes=HOMES):
    """Phone use is a fifth of the daytime's at night."""
    write_csv(
        *(f"{site + 1},{people}" for site, people in enumerate(homes.ravel())),
        header="site,residents",
        path="residents.csv",
    )
    city = write_city(f'kind = "{kind}"', rows=4, cols=4, more=RESIDENTS)
    local = (np.arange(84) + 1) % 24
    grids = HOMES * np.where(local < 7, 0.2, 1.0)[:, None, None]
    store_grids(city, MONDAY, grids)
    return city


def test_calibrated_frames_are_people_and_the_city_does_not_empty_at_night():
    city = town()
    assert (Frames(city).unit, Frames(city).read(MONDAY).flags) == ("activity", ("uncalibrated",))
    assert "at night: 5 (16 cells, 4 nights)" in cli("calibrate")
    store_grids(city, MONDAY + 84, [HOMES * np.where(HOMES == 100, 2, 1)])
    cli("export --out f.csv")
    table = pd.read_csv("f.csv")
    assert set(table.unit) == {"people"}
    assert table.groupby("time").value.sum().to_numpy() == pytest.approx([13_600] * 84 + [13_700])
    assert Frames(city, raw=True).read(MONDAY).values == pytest.approx(HOMES * 0.2)


def test_a_presence_feed_keeps_its_daily_rhythm():
    calibration = fit_people(town("presence")).calibration
    assert calibration.workday == pytest.approx([5] * 24)


def test_the_reported_fit_is_on_areas_left_out_of_it():
    homes = HOMES.copy()
    homes[0, 0] = 5000
    fit, night, people = fit_people(town(homes=homes)), HOMES.ravel() * 0.2, homes.ravel()
    errors = [
        np.delete(people, at).sum() / np.delete(night, at).sum() * night[at] - people[at] for at in range(16)
    ]
    assert (fit.areas, fit.area_error) == (16, pytest.approx(np.abs(errors).sum() / people.sum()))


def test_residents_may_be_points():
    city = town()
    lon, lat = city.grid.unproject(*np.meshgrid(*city.grid.centres()))
    rows = (f"{x},{y},{people}" for x, y, people in zip(lon.ravel(), lat.ravel(), HOMES.ravel(), strict=True))
    write_csv(*rows, "0,0,99999", header="lon,lat,residents", path="residents.csv")
    fit = fit_people(city)
    assert fit.night_factor == pytest.approx(5)
    assert "99,999 residents: row 17 has a position outside the grid" in fit.notes[0]


def test_residents_of_unknown_sites_are_reported_and_do_not_bend_the_factor():
    city = town()
    assert fit_people(city).notes == []
    write_csv("1,100", "two,200", "3,300", "99,1000", header="site,residents", path="residents.csv")
    fit = fit_people(city)
    assert (fit.night_factor, fit.cells) == (pytest.approx(5), 2)
    assert fit.notes == [
        "Left out 2 of the 4 rows of residents.csv, with 1,200 residents: row 2 has the unknown site 'two'."
    ]
    assert fit.notes[0] in cli("calibrate")


def test_residents_whose_ids_have_thousands_marks_are_refused():
    write_csv("999,5", '"1,000",5', header="site,residents", path="residents.csv")
    with pytest.raises(NowcastError, match=r"'1,000' differs .* thousands marks"):
        fit_people(write_city(rows=40, cols=40, more=RESIDENTS))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,many", "row 1 has no number"),
        (",5", "row 1 has no site"),
        ("999,5", "unknown site '999'"),
        ("1,0", "No cell with"),
    ],
)
def test_a_bad_residents_file_is_refused(row, message):
    city = town()
    write_csv(row, header="site,residents", path="residents.csv")
    with pytest.raises(NowcastError, match=message):
        fit_people(city)
