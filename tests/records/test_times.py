import polars as pl
import pytest

from nowcast.records.times import parse_times

NOON_UTC_MS = 1_707_134_400_000


@pytest.mark.parametrize(
    "stamp",
    [
        1_707_134_400,
        NOON_UTC_MS,
        "1707134400",
        "1707134400000",
        "2024-02-05T12:00:00Z",
        "2024-02-05 13:00:00.000+01:00",
        "2024-02-05T07:00-0500",
        "2024-02-05 13:00",
        " 2024-02-05T13:00:00 ",
    ],
)
def test_every_spelling_gives_the_same_instant(stamp):
    assert parse_times(pl.Series([stamp]), "Europe/Rome").row(0) == (NOON_UTC_MS, None)


@pytest.mark.parametrize("stamp", ["2024-10-27 02:30", "2024-03-31 02:30"])
def test_a_local_time_that_a_clock_change_repeats_or_skips_is_refused(stamp):
    time, reason = parse_times(pl.Series([stamp]), "Europe/Rome").row(0)
    assert time is None
    assert "clock change" in reason


@pytest.mark.parametrize("stamp", ["", "0", "20240205", "45327.5", "2024-02-30 10:00", "nan", None])
def test_what_is_no_time_is_refused(stamp):
    assert parse_times(pl.Series([stamp], dtype=pl.String), "Europe/Rome").row(0) == (None, "unreadable time")
