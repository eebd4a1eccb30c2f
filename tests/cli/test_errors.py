import pytest

from tests.support.cities import write_city, write_csv
from tests.support.processes import nowcast


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["ingest", "feed.csv", "-c", "other.toml"], "no city file other.toml"),
        (["ingest", "gone.csv"], "no file gone.csv"),
        (["ingest", "feed.csv"], "no column 'value'"),
        (["export", "--out", "frames.csv"], "nowcast ingest"),
    ],
)
def test_a_mistake_gives_one_line_and_no_traceback(args, message):
    write_city()
    write_csv("2024-02-05T00:00Z,1,5", header="time,site,amount")
    error = nowcast(*args, ok=False).stderr
    assert message in error
    assert len(error.splitlines()) == 1
