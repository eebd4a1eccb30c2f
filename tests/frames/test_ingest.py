from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nowcast.city.file import load_city
from nowcast.errors import NowcastError
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from nowcast.frames.store import Store
from tests.support.cities import MONDAY, write_city, write_csv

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
