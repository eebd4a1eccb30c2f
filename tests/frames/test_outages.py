import numpy as np
import polars as pl
import pytest

from nowcast.feed.rolling import forecast_now
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import store_records
from nowcast.inputs import load_history
from nowcast.records.sites import load_sites
from tests.support.cities import MONDAY, write_city
from tests.support.streams import at

BLOCK = [row * 5 + col for row in (1, 2, 3) for col in (1, 2, 3)]
SITE, HOUR = pl.col("site"), ((pl.col("time") - at(0)) / 3_600_000).round(3)


def store(hours, silent, value=100.0, slot_minutes=60):
    city = write_city(f'kind = "activity"\nslot_minutes = {slot_minutes}', rows=5, cols=5)
    times = pl.DataFrame({"time": range(at(0), at(hours), slot_minutes * 60_000)})
    rows = times.join(pl.DataFrame({"site": range(25)}), how="cross").with_columns(value=value)
    store_records(city, load_sites(city), [rows.filter(~silent)])
    return Frames(city)


@pytest.mark.parametrize("hours", [10, 80])
def test_a_busy_block_that_falls_silent_is_an_outage(hours):
    frames = store(hours, SITE.is_in(BLOCK) & (hours - 2 <= HOUR))
    history = load_history(frames, range(MONDAY + hours - 3, MONDAY + hours))
    assert [np.flatnonzero(np.isnan(grid)).tolist() for grid in history.values] == [[], BLOCK, BLOCK]
    assert frames.read(MONDAY + hours - 1).flags == ("outage",)
    np.testing.assert_allclose(forecast_now(frames, 1).value, 100, rtol=0.05)


def test_an_outage_of_days_stays_an_outage():
    assert np.isnan(store(144, (SITE == 0) & (HOUR >= 60)).read(MONDAY + 143).values[0, 0])


def test_an_outage_counts_from_the_slot_in_which_it_begins():
    frame = store(6, (SITE == 0) & (HOUR >= 5.3), slot_minutes=10).read(MONDAY + 5)
    np.testing.assert_array_equal(frame.slots[:, 0, 0], [100, 200, *[np.nan] * 4])


@pytest.mark.parametrize(
    ("hours", "silent", "value"),
    [
        pytest.param(80, HOUR >= 79, 3.0, id="a quiet site"),
        pytest.param(76, HOUR % 24 == 3, 100.0, id="a site that is silent every night"),
        pytest.param(170, (HOUR % 168).is_between(1, 23), 100.0, id="a site that is silent every Monday"),
    ],
)
def test_silence_that_is_usual_is_zero(hours, silent, value):
    frame = store(hours, (SITE == 0) & silent, value).read(MONDAY + hours - 1)
    assert (frame.values[0, 0], frame.flags) == (0, ())


def test_one_busy_phone_that_is_away_is_no_outage():
    city = write_city('kind = "events"')
    rows = [(at(0, minute / 4), site, str(site)) for site in (0, 1) for minute in range(4 * 60 * (5 + site))]
    store_records(city, load_sites(city), [pl.DataFrame(rows, ["time", "site", "device"], orient="row")])
    assert Frames(city).read(MONDAY + 5).flags == ()
