import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nowcast.city.file import load_city
from nowcast.errors import NowcastError
from nowcast.feed.ranges import exported_hours
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from nowcast.frames.store import Store
from nowcast.records import telecom_italia
from nowcast.records.events import read_periods
from tests.support.cities import MONDAY, write_city, write_csv
from tests.support.processes import nowcast
from tests.support.streams import at

NAN = np.nan


def cells(city, hour=MONDAY):
    return Frames(city).read(hour).values.ravel()


def test_bad_rows_are_counted_by_reason_and_the_rest_are_kept():
    city = write_city()
    bad = [
        "soon,1,1",
        "2024-02-05T00:00Z,99,1",
        *(f"2024-02-05T00:00Z,1,{value}" for value in ("-1", "nan", "inf", "x", "")),
    ]
    loaded = ingest(city, [write_csv("2024-02-05T00:00Z,1,5", *bad, "2024-02-05T00:30Z,1,2")])
    assert loaded.rejected == {
        "unreadable time": 1,
        "unknown site": 1,
        "negative value": 1,
        "value is not a finite number": 3,
        "no value": 1,
    }
    assert cells(city)[0] == 7


@pytest.mark.parametrize(
    ("mast", "row", "hint"),
    [
        ("1234", '2024-02-05T00:00Z,"1,234",1', "thousands marks"),
        ("1234", "2024-02-05T00:00Z,1\u202f234,1", "thousands marks"),
        ("1.234", "2024-02-05T00:00Z,1234,1", "thousands marks"),
        ("1234", "2024-02-05T00:00Z,12.34,1", "sites run from"),
        ("1234", "45327.5416667,1234,1", "serial date"),
        ("1234", '"45327,5",1234,1', "serial date"),
    ],
)
def test_a_row_that_a_spreadsheet_has_spoilt_is_rejected_with_that_cause(mast, row, hint):
    write_csv(f"{mast},9.001,45.154", header="site,lon,lat", path="masts.csv")
    loaded = ingest(write_city('kind = "activity"\nsites = "masts.csv"'), [write_csv(row)])
    (example,) = loaded.rejected.examples.values()
    assert hint in example


def test_serial_dates_are_named_in_weather_and_in_the_calendar():
    path = write_csv("45327.5,3,Fair", header="time,temperature_c,label")
    city = write_city(more='[events]\nfile = "feed.csv"')
    assert "serial date" in ingest(city, [], [path]).rejected.examples["unreadable time"]
    with pytest.raises(NowcastError, match="serial date"):
        read_periods(city)


@pytest.mark.parametrize(("kind", "expected"), [("activity", [60, 0, NAN]), ("presence", [30, NAN, NAN])])
def test_zero_or_missing(kind, expected):
    city = write_city(f'kind = "{kind}"')
    rows = ["2024-02-05T00:00Z,2,50", "2024-02-05T02:00Z,1,20", "2024-02-05T02:30Z,1,40"]
    ingest(city, [write_csv(*rows)])
    assert np.isnan(cells(city, MONDAY + 1)).all()
    np.testing.assert_array_equal(cells(city, MONDAY + 2)[:3], expected)


def test_files_add_together_and_loading_them_again_changes_nothing():
    city = write_city()
    files = [write_csv(f"2024-02-05T00:00Z,1,{value}", path=f"{value}.csv") for value in (1, 2)]
    assert [ingest(city, files).hours, ingest(city, files[::-1]).hours] == [1, 0]
    assert (cells(city)[0], Frames(city).read(MONDAY).revision) == (3, 0)


def test_other_values_for_stored_slots_need_replace():
    city = write_city()
    ingest(city, [write_csv("2024-02-05T01:00Z,1,5", "2024-02-05T01:00Z,2,6")])
    correction = write_csv("2024-02-05T00:00Z,1,1", "2024-02-05T01:00Z,1,9")
    with pytest.raises(NowcastError, match="--replace"):
        ingest(city, [correction])
    assert Store(city).counts.closed_hours() == range(MONDAY + 1, MONDAY + 2)
    ingest(city, [correction], replace=True)
    assert (*cells(city, MONDAY + 1)[:2], Frames(city).read(MONDAY + 1).revision) == (9, 6, 1)


def test_a_new_grid_needs_no_new_ingest():
    ingest(
        write_city(rows=2, cols=2),
        [write_csv(*(f"2024-02-05T00:00Z,{site},{site}" for site in (1, 2, 3, 4)))],
    )
    write_city(rows=1, cols=1)
    Path("city.toml").write_text(Path("city.toml").read_text().replace("size_m = 100", "size_m = 200"))
    assert cells(load_city(Path("city.toml"))).tolist() == [10]


def test_the_published_telecom_italia_layout_equals_a_plain_sum(data):
    path, city = data / "milan/as-published.txt", load_city(data / "milan/as-published.toml")
    assert not ingest(city, [path]).rejected
    rows = pd.read_csv(path, sep="\t", header=None)
    sums = rows.iloc[:, 3:].sum(axis=1).groupby([(rows[1] // 3_600_000).to_numpy(), rows[0].to_numpy()]).sum()
    for hour, expected in sums.groupby(level=0):
        grid = cells(city, hour)
        np.testing.assert_allclose(grid[expected.index.get_level_values(1) - 1], expected, rtol=1e-12)
        assert np.isfinite(grid).sum() == len(expected)


def test_a_bad_telecom_italia_line_spoils_only_itself(monkeypatch):
    monkeypatch.setattr(telecom_italia, "_BLOCK_BYTES", 100)
    good = [f"1\t{at(0)}\t39\t1\t\t\t\t2".encode()] * 10
    bad = [b"junk", good[0] + b"\t5", good[0].replace(b"\t2", b"\t\xff"), good[0].replace(b"1", b"x", 1), b""]
    Path("day.txt").write_bytes(b"\n".join([*good, *bad, *good]))
    city = write_city('kind = "activity"\nformat = "telecom-italia"')
    assert (sorted(ingest(city, [Path("day.txt")]).rejected.values()), cells(city)[0]) == ([1, 1, 2], 60)


def test_a_telecom_italia_line_may_have_quotes_and_empty_columns_at_its_end():
    Path("day.txt").write_text(f'"1"\t"{at(0)}"\t"39"\t"1"\t""\n1\t{at(0)}\t39\t\t\t\t\t2\t\t\r\n')
    city = write_city('kind = "activity"\nformat = "telecom-italia"')
    assert (ingest(city, [Path("day.txt")]).rejected, cells(city)[0]) == ({}, 3)


def test_a_file_of_bad_rows_is_explained_with_an_example():
    write_city()
    write_csv("2024-02-05T00:00Z,4263,1")
    error = nowcast("ingest", "feed.csv", ok=False).stderr
    assert "unknown site (feed.csv, row 1: time '2024-02-05T00:00Z', value '1', site '4263'" in error
    assert "from 1 to 6" in error


@pytest.mark.parametrize("hours", [24, 24 * 365, -24 * 365, 24 * 365 * 70])
def test_a_stray_stamp_does_not_become_now(hours):
    city = write_city()
    loaded = ingest(city, [write_csv(f"{at(hours)},1,1", *(f"{at(0, minute)},1,1" for minute in range(10)))])
    assert (loaded.rows, loaded.rejected.total()) == (10, 1)
    assert Store(city).counts.closed_hours() == range(MONDAY, MONDAY + 1)


def test_files_that_end_mid_hour_leave_it_running_until_the_rest_comes():
    city = write_city('kind = "activity"\nslot_minutes = 10')
    rows = [f"{at(0, minute)},{site},1" for minute in range(30, 240) for site in (1, 2)]
    assert "02:30" in ingest(city, [write_csv(*rows[:240])]).notes[0]
    assert (Store(city).counts.closed_hours()[-1], Frames(city).read(MONDAY + 2).minutes) == (MONDAY + 1, 30)
    ingest(city, [write_csv(*rows[240:])])
    frames = [
        (one.values[0, 0], one.revision, one.flags) for one in Frames(city).span(range(MONDAY, MONDAY + 4))
    ]
    assert frames == [(30, 0, ("partial",)), *[(60, 0, ())] * 3]


@pytest.mark.parametrize(("day", "length"), [("2024-03-31", 23), ("2024-10-27", 25)])
def test_a_day_on_which_the_clocks_change(day, length):
    stamps = pd.date_range(day, f"{day} 23:00", freq="h", tz="Europe/Rome")
    zoned, naive = write_city(name="zoned"), write_city(name="naive")
    assert ingest(zoned, [write_csv(*(f"{stamp.isoformat()},1,1" for stamp in stamps))]).hours == length
    loaded = ingest(naive, [write_csv(*(f"{stamp:%Y-%m-%d %H:%M},1,1" for stamp in stamps))])
    assert (loaded.hours, loaded.rejected.total()) == (23, length - 23)


def test_every_spelling_of_time_gives_the_same_frames():
    stamps = [at(12) // 1000, at(12), "2024-02-05T12:00:00Z", "2024-02-05T07:00:00-05:00", "2024-02-05 13:00"]
    for number, stamp in enumerate(stamps):
        city = write_city(name=f"town-{number}")
        ingest(city, [write_csv(f"{stamp},1,7")])
        assert cells(city, MONDAY + 12)[0] == 7


def test_whole_days_can_be_deleted():
    city = write_city()
    ingest(city, [write_csv(*(f"{at(hour)},1,1" for hour in range(0, 50, 5)))])
    Store(city).counts.delete_before(MONDAY + 30)
    assert Store(city).counts.closed_hours() == range(MONDAY + 25, MONDAY + 46)


STOPS_AT_THE_TENTH_FILE = """
import itertools, os, sys
from nowcast.cli.main import main
calls, stop, sync = itertools.count(1), int(sys.argv.pop()), os.fsync
os.fsync = lambda file: os.kill(os.getpid(), stop) if next(calls) == 10 else sync(file)
main()
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_ingest_shows_progress_and_once_stopped_is_completed_by_the_next(stop):
    city, hours, shown = write_city(), range(60), b""
    feed = write_csv(*(f"{at(hour)},1,{hour + 1}" for hour in hours))
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", STOPS_AT_THE_TENTH_FILE, "ingest", feed, str(stop.value)]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        with suppress(OSError):  # the terminal has closed
            while text := os.read(screen, 65_536):
                shown += text
    os.close(screen)
    if stop == signal.SIGINT:
        assert re.search(rb"Storing hours .* of 60.*run the same command again", shown, re.DOTALL)
    stored = len(pd.read_parquet(city.folder / "store/counts"))
    assert 0 < stored < 60
    assert ingest(city, [feed]).hours == 60 - stored
    frames = Frames(city).span(range(MONDAY, MONDAY + 60))
    assert [(one.values[0, 0], one.revision) for one in frames] == [(hour + 1, 0) for hour in hours]


def test_a_day_that_a_kill_left_empty_is_not_the_last_stored():
    city = write_city()
    ingest(city, [write_csv(*(f"{at(hour)},1,1" for hour in range(0, 50, 5)))])
    (city.folder / "store/counts/2024-02-07").mkdir()
    assert exported_hours(Frames(city)) == range(MONDAY, MONDAY + 46)


def test_people_stored_in_short_slots_keep_their_average_in_longer_ones():
    rows = [f"{at(0, minute)},1,{20 + minute}" for minute in range(0, 60, 10)]
    ingest(write_city('kind = "presence"\nslot_minutes = 10'), [write_csv(*rows)])
    frame = Frames(write_city('kind = "presence"\nslot_minutes = 30')).read(MONDAY)
    assert frame.slots[:, 0, 0].tolist() == [30, 45]
