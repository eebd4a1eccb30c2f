import shutil
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from nowcast.city.zones import load_zones
from nowcast.demo.backfill import backfill
from nowcast.demo.simulation import Simulation, write_simulated_city
from nowcast.feed.live import Live
from nowcast.feed.messages import encode_forecast, encode_frame
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from nowcast.frames.privacy import gate
from nowcast.hours import time_of
from nowcast.monitoring import Monitor
from nowcast.web.app import create_app
from tests.support.cities import MONDAY, write_city, write_csv
from tests.support.feed import cli, store_grids
from tests.support.zones import write_zones

HOURS = 80


def everything_public(small, home):
    """Every output of a city whose one zone has a cell of about 45 devices and one of `small`."""
    shutil.rmtree(home, ignore_errors=True)
    write_zones({"Both": (0, 0, 2, 1)})
    settings = '[zones]\nfile = "zones.geojson"\ncapacity = { Both = 10 }\n[people]\nfactor = 3'
    city = write_city('kind = "events"', rows=1, cols=2, more=settings)
    rows = [
        f"{time_of(MONDAY + hour, 55).isoformat()},{site},{site}-{device}"
        for hour in range(HOURS)
        for site, devices in ((1, 45 + hour % 7), (2, small))
        for device in range(devices)
    ]
    ingest(city, [write_csv(*rows, header="time,site,device")])
    frames = Frames(city)
    live = Live(frames)
    for hour in range(MONDAY + HOURS - 3, MONDAY + HOURS):
        live.take(hour)
    public = {
        "frame": encode_frame(city, frames.read(MONDAY + 3)),
        "forecast": list(encode_forecast(city, frames.store.forecasts.read(MONDAY + HOURS))),
    }
    commands = ["export", "export --zones", "forecast --hours 3", "forecast --zones"]
    for command in [*commands, "backtest --test-hours 2 --models seasonal"]:
        cli(f"{command} --out out.csv")
        public[command] = Path("out.csv").read_text()
    client = TestClient(create_app(city, Monitor("web")), "http://localhost")
    last = f"?time={time_of(MONDAY + HOURS - 1):%Y-%m-%dT%H:%MZ}"
    paths = ["frames/latest", "forecasts/latest", f"cells{last}", f"zones{last}", "zones/series?name=Both"]
    for path in [*paths, "cells/0/1/series", "scores", "alerts", "map/peaks"]:
        public[path] = client.get(f"/api/{path}").raise_for_status().json()
    assert client.get("/api/cells/0/1/explanation").status_code == 404
    return public


def test_no_output_changes_with_a_hidden_count(home):
    five, nine = everything_public(5, home), everything_public(9, home)
    assert five == nine
    assert (five["frames/latest"]["value"], five["frames/latest"]["hidden"]) == ([[3 * 47, None]], [1])
    assert five["alerts"] and five["scores"]["summary"]["mae"] is not None


def test_the_threshold_applies_before_scaling():
    city = write_city('kind = "events"', rows=1, cols=2, more="[people]\nfactor = 20")
    rows = ["2024-02-05T00:55Z,1,alone", *(f"2024-02-05T00:55Z,2,{device}" for device in range(15))]
    ingest(city, [write_csv(*rows, header="time,site,device")])
    frames = Frames(city)
    frame = frames.read(MONDAY)
    assert (frame.hidden.tolist(), frame.values.tolist(), frame.unit) == (
        [[True, False]],
        [[0, 300]],
        "people",
    )
    assert frames.hides(np.array([[[299, 300]]]), MONDAY + 1).tolist() == [[[True, False]]]


def test_the_threshold_applies_before_spreading():
    write_zones({"1": (0, 0, 3, 1), "2": (3, 0, 3.9, 1), "3": (3.9, 0, 5, 1)}, "sites.geojson", "site")
    city = write_city('kind = "presence"\nsites = "sites.geojson"', rows=1, cols=5)
    store_grids(city, MONDAY, [[18, 14, 22]])
    frames = Frames(city)
    frame = frames.read(MONDAY)
    assert frame.values[0] == pytest.approx([6, 6, 6, 2, 20], rel=1e-3)
    assert frame.hidden[0].tolist() == [
        False,
        False,
        False,
        True,
        False,
    ]  # the fourth is mostly a hidden site
    assert (frames.hides(frame.values[None], MONDAY)[0] == frame.hidden).all()


def test_running_averages_do_not_give_away_a_small_slot():
    def slots(name, small):
        city = write_city('kind = "presence"\nslot_minutes = 20', name=name, rows=1, cols=1)
        ingest(
            city,
            [write_csv("2024-02-05T00:00Z,1,60", f"2024-02-05T00:20Z,1,{small}", "2024-02-05T00:40Z,1,30")],
        )
        return Frames(city).read(MONDAY).slots.ravel().tolist()

    assert slots("five", 5) == slots("nine", 9) == [60, 30, 30]


@settings(max_examples=200, deadline=None, database=None)
@given(st.lists(st.integers(0, 14), min_size=1, max_size=40), st.integers(0, 14))
def test_whatever_is_published_a_hidden_site_could_hold_any_small_count(counts, other):
    published = gate(np.array([counts], float), 15).values
    rest = len(counts) - 1
    alternatives = np.array([[other, *[total / max(rest, 1)] * rest] for total in np.arange(14 * rest + 1.0)])
    assert np.isclose(gate(alternatives, 15).values, published).all(axis=1).any()
    assert (published < 15).all()


def test_a_site_that_leaves_the_pool_does_not_reveal_what_it_held():
    crowd = [7.0] * 30
    befores = gate(np.array([[held, *crowd] for held in range(15)]), 15).values
    assert len(np.unique(befores, axis=0)) <= 2


def test_zone_totals_stay_close_to_the_truth(tmp_path):
    city = write_simulated_city(tmp_path / "city.toml", districts=True)
    backfill(city, Simulation(city), range(MONDAY, MONDAY + 24))
    public, raw = (list(Frames(city, raw=raw).span(range(MONDAY, MONDAY + 24))) for raw in (False, True))
    assert np.mean([frame.hidden for frame in public]) > 0.1
    totals, truth = (load_zones(city).totals(sum(frame.values for frame in one)) for one in (public, raw))
    assert totals.sum() == pytest.approx(truth.sum(), rel=1e-3)
    assert totals == pytest.approx(truth, rel=0.1)


def test_activity_is_hidden_only_if_a_threshold_is_set():
    store_grids(write_city(), MONDAY, np.full((1, 2, 3), 4))
    assert not Frames(write_city()).read(MONDAY).hidden.any()
    assert Frames(write_city(more="[privacy]\nthreshold = 5")).read(MONDAY).hidden.all()
