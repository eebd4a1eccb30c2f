"""What the server shows with no worker, and after changes that no worker tells it of."""

import numpy as np
import pytest
from fastapi.testclient import TestClient

from nowcast.feed.rolling import forecast_now
from nowcast.frames.calibration import Calibration
from nowcast.hours import time_of
from nowcast.monitoring import Monitor
from nowcast.web import app
from tests.support.cities import write_csv
from tests.support.processes import wait_for


@pytest.fixture
def client(town, monkeypatch):
    monkeypatch.setattr(app, "_PREVIEW_SECONDS", 0.1)
    write_csv("1,100", header="site,residents", path="residents.csv")
    town.configure('[people]\nresidents = "residents.csv"')
    with TestClient(app.create_app(town.city, Monitor("web"), preview=True), "http://localhost") as client:
        client.town = town
        yield client


def next_hour(client, **wanted):
    def shown():
        hours = client.get("/api/forecasts/latest").json().get("hours")
        return hours and wanted.items() <= hours[0].items() and hours[0]

    return wait_for(shown)


def test_the_champion_is_previewed_until_a_worker_publishes(client):
    town = client.town
    next_hour(client, model_version="baseline")
    town.train("persistence")
    town.pass_hours(1)
    shown = next_hour(client, model_version="1", time=time_of(town.now).isoformat())
    expected = forecast_now(town.frames, 1)
    np.testing.assert_allclose(
        np.array(shown["value"], float), np.where(expected.hidden, np.nan, expected.value)[0], rtol=1e-6
    )
    assert "preview" in shown["flags"]
    assert client.get("/api/cells").json()["forecast"]["model_version"] == "1"
    assert not list(town.frames.store.forecasts.issue_times())

    live = town.start()
    live.look_around()
    assert len(town.topics["forecasts"]) == 24
    next_hour(client, flags=town.topics["forecasts"][0]["flags"])
    live.stop()
    next_hour(client, flags=shown["flags"])


def test_a_new_calibration_is_served_without_a_restart(client):
    def frame():
        return np.array(client.get("/api/frames/latest").json()["value"], float)

    before, forecast = frame(), np.array(next_hour(client)["value"], float)
    Calibration([3] * 24, [3] * 24).save(client.town.frames.store.files)
    after = next_hour(client, flags=["simulated", "baseline", "preview"])
    np.testing.assert_allclose(frame(), 3 * before, rtol=1e-5)
    np.testing.assert_allclose(np.array(after["value"], float), 3 * forecast, rtol=1e-5)
