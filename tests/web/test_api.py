import io
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from nowcast.city.publishing import Privacy
from nowcast.errors import NowcastError
from nowcast.frames import files
from nowcast.frames.store import Store
from nowcast.hours import time_of
from nowcast.monitoring import Monitor
from nowcast.web import schemas
from nowcast.web.app import create_app
from nowcast.web.server import Server
from tests.support.cities import MONDAY, write_city
from tests.support.feed import store_grids
from tests.support.http import PATIENT
from tests.support.processes import wait_for

TOKEN = "a-token-for-this-test"


def client_of(app):
    return TestClient(app, "http://localhost")


def reader(app):
    client = client_of(app)
    return lambda path, **query: client.get(f"/api/{path}", params=query or None).raise_for_status().json()


def at(hour):
    return time_of(hour).isoformat()


def test_every_answer_is_as_openapi_describes_it(town):
    app = town.app()
    get, described = reader(app), client_of(app).get("/openapi.json").json()["paths"]
    answers = {
        "/api/city": (schemas.City, get("city")),
        "/api/frames/{time}": (schemas.Frame, get("frames/latest")),
        "/api/forecasts/{issued}": (schemas.Forecast, get("forecasts/latest")),
        "/api/cells": (schemas.Cells, get("cells", time=at(town.now - 1))),
        "/api/zones": (schemas.Zones, get("zones", time=at(town.now - 1))),
        "/api/cells/{row}/{col}/series": (schemas.Series, get("cells/1/1/series")),
        "/api/zones/series": (schemas.Series, get("zones/series", name=town.hostile)),
    }
    for path, (schema, answer) in answers.items():
        schema.model_validate(answer)
        assert f"/{schema.__name__}" in json.dumps(described[path]["get"]["responses"]["200"])


def test_frames_and_forecasts_latest_and_past(town):
    get = reader(town.app())
    frame = get("frames/latest")
    assert (frame["time"], frame["hidden"], frame["stale"]) == (at(town.now - 1), [3], False)
    assert frame["value"][0] == [107, 117, 127, None]
    assert get("frames/2024-02-06T03:30")["value"][2][0] == 182  # local time: 02:00 UTC
    hours = get("forecasts/latest", hours=24)["hours"]
    assert [hour["time"] for hour in hours] == [at(town.now + ahead) for ahead in range(24)]
    assert {(hour["issued"], hour["unit"], hour["model_version"]) for hour in hours} == {
        (at(town.now), "people", "baseline")
    }
    assert all(hours[0][name][0][3] is None for name in ("value", "lower", "upper"))
    assert get(f"forecasts/{at(town.now - 2)}")["hours"][1]["time"] == at(town.now - 1)


def test_a_refresh_replaces_the_hours_that_it_covers(town):
    forecasts = Store(town.city).forecasts
    day = forecasts.read(town.now)
    near = {name: getattr(day, name)[:2] for name in ("value", "lower", "upper", "hidden")}
    forecasts.write(replace(day, minutes=20, zone_bounds=None, **near))
    hours = reader(town.app())("forecasts/latest", hours=3)["hours"]
    assert [(hour["issued"][11:16], hour["horizon"]) for hour in hours] == [
        ("08:20", 1),
        ("08:20", 2),
        ("08:00", 3),
    ]


def test_a_cell_a_point_and_a_zone_give_their_series(town):
    get, start = reader(town.app()), at(town.now - 2)
    cell = get("cells/2/1/series", start=start, end=at(town.now + 2))
    assert [hour["observed"] and hour["observed"]["value"] for hour in cell["hours"]] == [
        196,
        197,
        None,
        None,
    ]
    assert [hour["forecast"]["horizon"] for hour in cell["hours"]] == [1, 1, 1, 2]
    assert [cell["hours"][0]["observed"][key] for key in ("usual", "level", "per_km2")] == [
        196,
        "usual",
        19600,
    ]
    lon, lat = map(float, town.city.grid.unproject(500_150, 5_000_250))
    assert get("points/series", lon=lon, lat=lat, start=start, end=at(town.now + 2)) == cell

    zone = get("zones/series", name="West", start=start)["hours"]
    assert zone[0]["observed"]["value"] == pytest.approx(town.grid(town.now - 2)[:, :2].sum(), rel=1e-4)
    assert zone[2]["forecast"] == get("zones")["zones"][1]["forecast"]
    assert zone[2]["forecast"]["lower"] <= zone[2]["forecast"]["value"] <= zone[2]["forecast"]["upper"]
    hidden = get("cells/0/3/series", start=start)["hours"][0]
    for point in (hidden["observed"], hidden["forecast"]):
        assert [point[key] for key in ("status", "value", "usual", "ratio", "level")] == [
            "hidden",
            *[None] * 4,
        ]


def test_a_zone_with_a_silent_cell_is_partial_and_still_usual(town):
    grid = town.grid(town.now)
    grid[1, 0] = np.nan
    store_grids(town.city, town.now, [grid])
    west = reader(town.app())("zones", time=at(town.now))["zones"][1]["observed"]
    assert (west["status"], west["ratio"]) == ("partial", 1)


@pytest.mark.parametrize("settled_ns", [files._SETTLED_NS, 0], ids=["just written", "written long ago"])
def test_a_revision_is_served_at_once_by_every_route(town, monkeypatch, settled_ns):
    monkeypatch.setattr(files, "_SETTLED_NS", settled_ns)
    get, hour = reader(town.app()), town.now - 1

    def seen():
        series = get("cells/0/0/series", start=at(hour))["hours"][0]["observed"]
        frame, cells = get("frames/latest"), get("cells", time=at(hour))["observed"]
        return frame["revision"], frame["value"][0][0], cells["value"][0], series["value"]

    assert seen() == (0, 107, 107, 107)
    for revision in (1, 2, 3):
        store_grids(town.city, hour, [town.grid(hour) + 100 * revision], replace=True)
        assert seen() == (revision, *[107 + 100 * revision] * 3)


def test_a_higher_threshold_applies_to_what_was_cached_and_forecast(town):
    assert reader(town.app())("frames/latest")["hidden"] == [3]
    town.city, town.monitor = town.city.model_copy(update={"privacy": Privacy(threshold=120)}), Monitor("web")
    get = reader(town.app())
    assert get("frames/latest")["hidden"] == get("forecasts/latest")["hours"][0]["hidden"] == [0, 1, 3]


def test_a_backfill_changes_the_later_frames_that_depend_on_it():
    city = write_city(rows=1, cols=2)
    store_grids(city, MONDAY, [[5, np.nan]])
    get = reader(create_app(city, Monitor("web")))
    assert get("frames/latest")["value"] == [[5, None]]
    store_grids(city, MONDAY - 1000, [[5, 1]])
    assert get("frames/latest")["value"] == [[5, 0]]


def test_a_feed_that_stops_says_that_it_is_stale(town):
    get = reader(town.app())
    paths = ["status", "frames/latest", "forecasts/latest", "cells", "zones", "cells/0/0/series", "scores"]
    assert not any(get(path)["stale"] for path in paths)
    town.seconds += 2 * 3600
    assert all(get(path)["stale"] for path in paths)
    store_grids(town.city, town.now, [town.grid(town.now + ahead) for ahead in (0, 1)])
    assert get("status")["reason"].startswith("No forecast has been issued")


def test_scores_and_alerts(town):
    get = reader(town.app())
    scores = get("scores")
    assert (scores["summary"]["hours"], scores["summary"]["persistence_mae"]) == (2, 1)
    assert [(alert["kind"], alert["zone"]) for alert in get("alerts")] == [("capacity", "West")]


def test_a_shown_cells_forecast_is_explained(town):
    get = reader(town.app())
    why = get("cells/1/1/explanation")
    assert why["forecast"] == pytest.approx(get("cells")["forecast"]["value"][5], rel=1e-3)
    assert why["base"] + sum(one["contribution"] for one in why["categories"]) == pytest.approx(
        why["forecast"]
    )


def test_an_explanation_follows_replaced_counts_and_goes_back_in_time(town):
    get = reader(town.app())
    first = get("cells/1/1/explanation")
    assert get("cells/1/1/explanation", time=at(town.now - 1))["time"] == at(town.now - 1)
    assert get("cells/1/1/explanation") == first

    store_grids(town.city, MONDAY, [2 * town.grid(hour) for hour in range(MONDAY, town.now)], replace=True)

    assert get("cells/1/1/explanation")["forecast"] == pytest.approx(2 * first["forecast"], rel=0.02)


def test_an_explanation_is_of_the_baseline_that_made_the_forecast(town):
    get, forecasts = reader(town.app()), Store(town.city).forecasts
    for name in ("seasonal", "persistence"):
        forecasts.write(replace(forecasts.read(town.now), model=name))
        assert get("cells/1/1/explanation")["model"] == name


def test_files_come_from_the_api_and_leave_nothing_behind(town, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    client = client_of(town.app())
    table = pd.read_csv(io.BytesIO(client.get("/api/files/frames.csv").content))
    assert (len(table), table.value.iloc[-1]) == (24 * 12, 217)
    zones = pd.read_parquet(io.BytesIO(client.get("/api/files/forecast.parquet?zones=true").content))
    assert (len(zones), zones.zone[0]) == (48, town.hostile)
    for extension, magic in {"tif": b"II", "nc": b"\x89HDF", "geojson": b"{"}.items():
        assert client.get(f"/api/files/forecast.{extension}").content.startswith(magic)
    assert client.get("/api/files/frames.tif?zones=true").status_code == 400
    assert not list(Path(tmp_path).glob("nowcast-*"))


def test_a_bad_request_gets_one_line(town):
    client = client_of(town.app())
    for path, status, message in [
        ("cells/3/0/series", 404, "rows go to 2"),
        ("cells/x/0/series", 400, "row: Input should be"),
        ("zones/series?name=Wets", 404, "named 'Wets'"),
        ("points/series?lon=45.15&lat=9", 404, "check their order"),
        ("points/series?lon=nan&lat=9", 400, "lon"),
        ("cells/0/0/series?start=2020-01-01&end=2024-01-01", 400, "up to 768 hours"),
        ("files/frames.nc?start=2020-01-01&end=2024-03-01", 400, "up to 768 hours"),
        ("frames/2024-10-27T02:30", 400, "clock change"),
        ("frames/9999-01-01", 400, "cannot be used"),
        ("frames/2030-01-01", 404, "No frame is stored"),
        ("forecasts/2024-02-05T00:00Z", 404, "No such forecast"),
        ("scores?hours=100000", 400, "hours"),
    ]:
        answer = client.get(f"/api/{path}")
        assert (answer.status_code, message in answer.json()["detail"]) == (status, True), path


def test_an_empty_store_is_ready_and_says_what_is_missing():
    with client_of(create_app(write_city(), Monitor("web"))) as client:
        wait_for(lambda: client.get("/readyz").status_code == 200)
        assert client.get("/api/status").json()["stale"]
        assert "nowcast ingest" in client.get("/api/frames/latest").json()["detail"]


def test_a_token_guards_all_data(town):
    client = client_of(town.app(TOKEN))
    for path in ("/api/frames/latest", "/api/updates", "/api/map/backdrop", "/openapi.json"):
        for header in ("", "Bearer wrong", f"Basic {TOKEN}"):
            assert client.get(path, headers={"Authorization": header}).status_code == 401
    assert client.get("/api/city", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert client.get("/").status_code == client.get("/static/main.js").status_code == 200


def test_without_a_token_only_loopback_is_served(town):
    client = client_of(town.app())
    statuses = {"localhost:8000": 200, "[::1]:80": 200, "127.0.0.1": 200, "rebound.example": 403}
    assert {
        host: client.get("/api/city", headers={"Host": host}).status_code for host in statuses
    } == statuses
    with pytest.raises(NowcastError, match="needs a token"):
        Server("0.0.0.0", 0, None)


def test_metrics_name_routes_and_not_what_was_asked(town):
    client = client_of(town.app())
    for path in ("/api/cells/0/0/series", "/api/cells/0/1/series", "/nothing", "/nothing/else"):
        client.get(path)
    count = town.monitor.registry.get_sample_value
    assert count("nowcast_http_requests_total", {"route": "cell_series", "status": "200"}) == 2
    assert count("nowcast_http_requests_total", {"route": "other", "status": "404"}) == 2


def test_the_stream_tells_of_each_new_hour(town):
    server = Server("127.0.0.1", 0, None)
    with (
        server.running(town.app()),
        httpx.stream("GET", f"{server.url}api/updates", **PATIENT) as stream,
    ):
        events = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        first = schemas.Update.model_validate(next(events))
        store_grids(town.city, town.now, [town.grid(town.now)])
        second = next(event for event in events if event["frames_until"] != at(town.now))
    assert (first.frames_until, second["frames_until"]) == (time_of(town.now), at(town.now + 1))
    assert first.version != second["version"]


def test_a_second_series_reads_no_forecast_again(town, monkeypatch):
    stored = Store(town.city).forecasts
    day = stored.read(town.now)
    near = {name: getattr(day, name)[:2] for name in ("value", "lower", "upper", "hidden")}
    for hour in range(town.now - 72, town.now):
        stored.write(replace(day, hour=hour))
    for minutes in range(10, 60, 10):
        stored.write(replace(day, minutes=minutes, zone_bounds=None, **near))
    get = reader(town.app())
    first = get("cells/0/0/series")
    monkeypatch.delattr(type(stored), "read")
    assert get("cells/0/0/series") == first
    assert sum(hour["forecast"] is not None for hour in first["hours"]) == 48 + 24
