import os
from pathlib import Path

import pandas as pd
import pytest

from nowcast.errors import NowcastError
from nowcast.frames.files import Files
from nowcast.frames.ingest import ingest
from nowcast.frames.store import Store
from tests.support.cities import MONDAY, write_city, write_csv


def test_pandas_reads_the_store_without_this_package(tmp_path):
    city = write_city(top=f'store = "{(tmp_path / "kept").as_uri()}"')
    weather = write_csv("2024-02-05T00:00Z,4.5", header="time,temperature_c", path="weather.csv")
    ingest(city, [write_csv("2024-02-05T00:10Z,2,5", "2024-02-06T00:10Z,3,7")], [weather])
    counts = pd.read_parquet("kept/counts")
    assert counts[["time", "site", "total", "rows"]].to_numpy().tolist() == [
        [pd.Timestamp("2024-02-05", tz="UTC"), "2", 5, 1],
        [pd.Timestamp("2024-02-06", tz="UTC"), "3", 7, 1],
    ]
    assert pd.read_parquet("kept/weather/observed").temperature_c.tolist() == [4.5]


def test_a_write_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    files = Files(str(tmp_path / "kept"))
    files.write("a/file", b"old")

    def disk_is_full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match="No space"):
        files.write("a/file", b"new")
    assert [path.read_bytes() for path in Path("kept/a").iterdir()] == [b"old"]


def test_a_store_of_a_newer_format_or_another_kind_is_refused():
    city = write_city()
    ingest(city, [write_csv("2024-02-05T00:10Z,2,5")])
    with pytest.raises(NowcastError, match="holds real activity"):
        Store(write_city('kind = "presence"'))
    Store(city).files.write("store.json", b'{"format": 99}')
    with pytest.raises(NowcastError, match="upgrade"):
        Store(city)


def test_wind_directions_average_around_the_compass():
    city = write_city()
    rows = ["2024-02-05T00:00Z,a,350", "2024-02-05T00:00Z,b,30"]
    ingest(city, [], [write_csv(*rows, header="time,station,wind_direction_deg")])
    assert Store(city).weather.observed(range(MONDAY, MONDAY + 1))[0, 4] == pytest.approx(10)


@pytest.mark.parametrize("kept", [slice(0), slice(200), slice(-200, None)])
def test_a_damaged_file_is_named(kept):
    city = write_city()
    ingest(city, [write_csv("2024-02-05T00:10Z,2,5")])
    path = city.folder / "store/counts/2024-02-05/00.parquet"
    path.write_bytes(path.read_bytes()[kept])
    with pytest.raises(NowcastError, match=r"2024-02-05/00\.parquet in the store is damaged"):
        Store(city).counts.read(MONDAY)
