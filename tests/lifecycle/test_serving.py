import shutil

import pytest

from nowcast.cli.ports import free_port
from nowcast.demo.backfill import backfill
from nowcast.demo.simulation import Simulation, write_simulated_city
from nowcast.errors import NowcastError
from nowcast.feed.rolling import forecast_now
from nowcast.feed.status import read_status
from nowcast.lifecycle import aliases
from nowcast.lifecycle.kept import load_version
from nowcast.models.baselines import Persistence
from tests.support.cities import MONDAY
from tests.support.lifecycle import Town, metric


@pytest.fixture
def two(town):
    town.train("seasonal")
    town.train("persistence")
    return town


def next_forecast(town, live):
    live.models.follow()
    town.pass_hours(1, live=live)
    live.beat()
    return town.topics["forecasts"][-1]


def test_the_last_good_model_serves_through_an_outage_and_a_restart(two, monkeypatch):
    live = two.start()
    assert next_forecast(two, live)["model_version"] == "1"
    two.registry.set_alias("2")
    assert next_forecast(two, live)["model_version"] == "2"
    assert metric(live, "model_swaps_total") == metric(live, "model_pinned") == 1

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    live = two.start()
    assert next_forecast(two, live)["model_version"] == "2"
    assert metric(live, "registry_up") == 0
    status = read_status(two.city).model_dump_json()
    assert "no answer" in status
    assert "hunter2" not in status


def test_an_empty_registry_does_not_unseat_the_model(two, monkeypatch, town_template, tmp_path):
    two.start()
    shutil.copy(town_template / "home" / "mlflow.db", tmp_path / "empty.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'empty.db'}")
    live = two.start()
    assert next_forecast(two, live)["model_version"] == "1"
    assert "has no nowcast-simulated" in live.models.refusal


def test_forecasting_makes_no_registry_and_outlives_a_lost_one(town, home):
    town.train("seasonal")
    town.start()
    (home / "mlflow.db").unlink()
    forecast = forecast_now(town.frames, 1)
    assert (forecast.model_version, "champion-refused" in forecast.flags) == ("1", True)
    (town.city.folder / "champion.zip").unlink()
    assert forecast_now(town.frames, 1).flags == ("simulated", "baseline")
    assert not (home / "mlflow.db").exists()


@pytest.mark.parametrize(
    "damage", [lambda card: card.write_text(card.read_text() + " "), lambda card: card.unlink()]
)
def test_a_corrupt_champion_is_refused_and_the_previous_one_serves(two, damage):
    live = two.start()
    damage(two.files_of("2") / "card.json")
    with pytest.raises(NowcastError, match="Version 2 is corrupt"):
        aliases.promote(two.registry, "2")
    two.registry.set_alias("2")
    for worker in (live, two.start()):
        forecast = next_forecast(two, worker)
        assert (forecast["model_version"], "champion-refused" in forecast["flags"]) == ("1", True)
        assert metric(worker, "model_refused") == 1
    assert "Version 2 is corrupt" in read_status(two.city, ask_registry=False).problems[0].what
    aliases.rollback(two.registry)
    assert "champion-refused" not in next_forecast(two, live)["flags"]


def test_the_copy_on_disk_serves_when_the_same_version_rots_in_the_registry(two):
    two.start()
    (two.files_of("1") / "card.json").write_text("{")
    assert next_forecast(two, two.start())["model_version"] == "1"
    assert "Version 1 is corrupt" in read_status(two.city).problems[0].what
    assert [load_version(two.frames, one).card.name for one in "12"] == ["seasonal", "persistence"]


def test_a_model_that_fails_in_service_gives_way_without_a_lost_hour(two, monkeypatch):
    live = two.start()
    two.registry.set_alias("2")
    live.models.follow()
    monkeypatch.setattr(live.models.champion.issuer, "issue", lambda *_: 1 / 0)
    assert next_forecast(two, live)["model_version"] == "1"
    assert "Version 2 fails to forecast" in live.models.refusal


def test_a_model_that_forecasts_nan_is_never_put_in_place(two, monkeypatch):
    live, predict = two.start(), Persistence.predict
    two.registry.set_alias("2")
    monkeypatch.setattr(Persistence, "predict", lambda *args: predict(*args) * float("nan"))
    live.models.follow()
    assert live.models.champion.version == "1"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("cell_size_m = 250", "cell_size_m = 200", "another grid"),
        ("[grid]", "[privacy]\nthreshold = 30\n[grid]", "privacy threshold"),
    ],
)
def test_a_champion_of_other_frames_is_refused_until_train_replaces_it(town, old, new, reason):
    town.train("seasonal")
    town.start()
    town.path.write_text(town.path.read_text().replace(old, new))
    town = Town()
    forecast = forecast_now(town.frames, 1)
    assert (forecast.model_version, "champion-refused" in forecast.flags) == ("baseline", True)
    assert reason in read_status(town.city).problems[0].what
    town.train("seasonal")
    assert forecast_now(town.frames, 1).model_version == "2"


def test_fifty_promotions_on_ten_thousand_cells_add_no_series(town):
    city = write_simulated_city(town.path, 100, 100, name="large", districts=True)
    backfill(city, Simulation(city), range(MONDAY, MONDAY + 72))
    town = Town()
    town.train("persistence")

    def series():
        families = live.metrics.registry.collect()
        return {(sample.name, *sample.labels.items()) for family in families for sample in family.samples}

    registry, live = town.registry, town.start()
    before, first = series(), registry.client.get_model_version(registry.name, "1")
    for count in range(50):
        version = registry.client.create_model_version(registry.name, first.source, first.run_id).version
        registry.set_alias(str(version))
        live.models.follow()
        live.beat()
        if count % 10 == 0:
            assert next_forecast(town, live)["model_version"] == str(version)
    assert metric(live, "model_swaps_total") == 50
    assert series() == before
    assert {label for _, *labels in before for label, _ in labels} == {
        *("baseline", "flag", "horizon", "kind", "le", "signal")
    }
