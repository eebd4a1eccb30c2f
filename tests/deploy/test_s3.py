"""The store on a real S3-compatible server gives what it gives in a folder."""

from pathlib import Path

import numpy as np
import psutil
import pytest

from nowcast.city.file import load_city
from nowcast.cli.ports import LOOPBACK
from nowcast.demo.backfill import backfill
from nowcast.demo.simulation import Simulation, write_simulated_city
from nowcast.feed.rolling import forecast_now
from nowcast.frames.derive import Frames
from nowcast.frames.store import Store
from tests.support.cities import MONDAY
from tests.support.s3 import start_s3


def test_the_store_in_a_bucket(tmp_path, processes, monkeypatch, home):
    server, url = start_s3(tmp_path / "s3", processes, monkeypatch)
    sockets = psutil.Process(server.pid).net_connections()
    assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {LOOPBACK}
    in_folder = write_simulated_city(Path("folder.toml"), 6, 8)
    write_simulated_city(Path("bucket.toml"), 6, 8, name="remote")
    Path("bucket.toml").write_text(f'store = "{url}"\n{Path("bucket.toml").read_text()}')
    in_bucket, hours = load_city(Path("bucket.toml")), range(MONDAY, MONDAY + 30)

    for city in (in_folder, in_bucket):
        backfill(city, Simulation(city), hours)
    assert not list((home / "remote").rglob("*.parquet"))
    store = Store(in_bucket)
    assert store.counts.closed_hours() == hours
    assert store.counts.read(hours.stop) is None
    for ours, theirs in zip(Frames(in_bucket).span(hours), Frames(in_folder).span(hours), strict=True):
        np.testing.assert_array_equal(ours.values, theirs.values)

    forecast = forecast_now(Frames(in_bucket), 2)
    np.testing.assert_array_equal(forecast.value, forecast_now(Frames(in_folder), 2).value)
    store.forecasts.write(forecast)
    assert list(store.forecasts.issue_times()) == [(hours.stop, 0)]
    np.testing.assert_array_equal(store.forecasts.read(hours.stop).value, forecast.value)
    store.forecasts.delete_before(hours.stop + 24)
    assert list(store.forecasts.issue_times()) == []

    # A wrong key must not look like an empty store.
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(Exception, match=r"(?i)denied|signature|store") as refusal:
        Store(in_bucket).counts.closed_hours()
    assert "mistyped" not in str(refusal.value)
