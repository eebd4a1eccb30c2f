from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nowcast.errors import NowcastError
from nowcast.frames import spool, tallies
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest, store_records
from nowcast.records.sites import load_sites
from tests.support.cities import MONDAY, write_city, write_csv
from tests.support.streams import at

EVENTS = 'kind = "events"'


def slots(city, hour=0):
    return np.nan_to_num(Frames(city, raw=True).read(MONDAY + hour).slots).reshape(-1, city.grid.cells)


def test_each_slot_holds_every_device_where_it_was_seen_last(monkeypatch):
    monkeypatch.setattr(tallies, "_WAITING_ROWS", 700)
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 20_000)
    city, random = write_city(EVENTS, rows=3, cols=4), np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "time": at(0) + random.integers(0, 120, 6000) * 60_000,  # so that many tie
            "site": random.integers(0, 12, 6000),
            "device": random.integers(0, 400, 6000).astype(str),
        }
    )
    store_records(city, load_sites(city), rows.iter_slices(500))
    for hour, slot in np.ndindex(2, 6):
        seen = rows.filter(pl.col("time").is_between(at(hour), at(hour, 10 * slot + 10), "left"))
        last = {device: site for _, site, device in sorted(seen.iter_rows())}
        assert slots(city, hour)[slot].tolist() == np.bincount(list(last.values()), minlength=12).tolist()
    hourly = write_city(EVENTS + "\nslot_minutes = 60", rows=3, cols=4)
    assert slots(hourly).tolist() == [slots(city)[-1].tolist()]


def test_points_fall_in_their_cells_and_swapped_ones_are_reported():
    city = write_city(EVENTS + '\ncolumns = { device = "imsi", lon = "x", lat = "y" }')
    (lon,), (lat,) = city.grid.unproject(np.array([500_050.0]), np.array([5_000_150.0]))
    places = [(lon, lat), (lat, lon), (0, 0), (lon + 0.1, lat), ("", "")]
    rows = [f"{at(0)},{x},{y},{number}" for number, (x, y) in enumerate(places)]
    loaded = ingest(city, [write_csv(*rows, header="time,x,y,imsi")])
    assert slots(city)[-1].tolist() == [0, 0, 0, 1, 0, 0]
    assert loaded.rejected == {
        "lon and lat are swapped": 1,
        "position is outside the city": 2,
        "no site or position": 1,
    }


def test_an_example_of_a_bad_row_never_shows_a_device():
    shifted = write_csv(f"{at(0)},222019876543210,3", header="time,site,device")
    example = ingest(write_city(EVENTS), [shifted]).rejected.examples["unknown site"]
    assert "row 1" in example
    assert "9876543210" not in example


def test_more_events_for_a_stored_hour_cannot_be_added_to_it():
    city = write_city(EVENTS)
    early = write_csv(f"{at(0, 5)},1,a", header="time,site,device", path="early.csv")
    late = write_csv(f"{at(0, 55)},2,a", header="time,site,device", path="late.csv")
    assert [ingest(city, [early]).hours, ingest(city, [early]).hours] == [1, 0]
    with pytest.raises(NowcastError, match="all the files of that hour"):
        ingest(city, [late])
    ingest(city, [early, late], replace=True)
    assert slots(city)[-1, :2].tolist() == [0, 1]


def test_a_padded_id_is_the_same_device_and_a_word_for_none_is_no_device():
    city = write_city('kind = "events"')
    rows = [f"{at(0)},1,{device}" for device in ("a", " a ", "b", "NULL", " ", r"\N")]
    loaded = ingest(city, [write_csv(*rows, header="time,site,device")])
    assert (loaded.rejected, Frames(city, raw=True).read(MONDAY).values[0, 0]) == ({"no device": 3}, 2)


def test_device_ids_that_a_spreadsheet_has_rounded_are_refused():
    rows = [f"{at(0)},1,2.2201E+14"] * 2
    with pytest.raises(NowcastError, match=r"spreadsheet has rounded .* 'device'"):
        ingest(write_city('kind = "events"'), [write_csv(*rows, header="time,site,device")])


def test_parquet_may_hold_device_ids_as_bytes_but_not_as_lists():
    city, path = write_city('kind = "events"'), Path("feed.parquet")
    pl.DataFrame({"time": at(0), "site": 1, "device": [b"\xff", b"\xfe", b"\xff"]}).write_parquet(path)
    ingest(city, [path])
    assert Frames(city, raw=True).read(MONDAY).values[0, 0] == 2
    pl.DataFrame({"time": at(0), "site": 1, "device": [["a"]]}).write_parquet(path)
    with pytest.raises(NowcastError, match="'device' holds List"):
        ingest(city, [path])
