import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.store.db.utils import InitialBase

from nowcast.city.weather import QUANTITIES
from nowcast.errors import NowcastError
from nowcast.feed.rolling import forecast_now
from nowcast.hours import time_of
from nowcast.inputs import load_history, stored_hours
from nowcast.lifecycle.location import has_registry
from nowcast.lifecycle.registry import Registry
from nowcast.lifecycle.training import Round, train
from nowcast.models.table import MEMBERS
from tests.support.cities import write_city


def test_by_default_every_family_and_their_blend_is_registered_and_loads_as_a_pyfunc(town, home):
    town.configure("[training]\nwindow_days = 4")
    assert forecast_now(town.frames, 1).model_version == "baseline"
    fits = train(town.city, town.city.training.models)
    assert [fit.model.card.name for fit in fits] == [*MEMBERS, "ensemble"]
    best = min(reversed(fits), key=lambda fit: fit.model.card.validation["mae"])  # a tie goes to the newest
    assert forecast_now(town.frames, 1).model_version == best.version
    assert {path.suffix for path in (home / "mlartifacts").rglob("*.*")} <= {
        *(".json", ".safetensors", ".txt", ".yaml", ".png")
    }

    registry, hours = town.registry, stored_hours(town.frames)
    history = load_history(town.frames, hours)
    index, row, col = np.indices(history.values.shape).reshape(3, -1)
    times = np.array([time_of(hour).isoformat() for hour in hours])[index]
    table = pd.DataFrame(history.weather[index].astype(float), columns=list(QUANTITIES))
    table = table.assign(time=times, row=row, col=col, value=history.values.ravel().astype(float))
    mlflow.set_tracking_uri(registry.uri)
    try:
        for fit in fits:
            loaded = mlflow.pyfunc.load_model(f"models:/{registry.name}/{fit.version}")
            expected = fit.model.issuer().issue(history, 2).value.ravel()
            np.testing.assert_allclose(loaded.predict(table).value, expected, rtol=1e-4)
            assert loaded.metadata.signature.inputs.input_names()[:4] == ["time", "row", "col", "value"]
    finally:
        mlflow.set_tracking_uri(None)

    run = registry.client.get_run(registry.version("1").run_id)
    assert {"data_start", "data_end", "hidden"} <= set(run.data.params)
    assert run.data.metrics["validation_mae"] < run.data.metrics["validation_persistence_mae"]
    for version in registry.versions():
        assert registry.client.get_run(version.run_id).data.metrics["shap_history"] > 0
    assert Path(run.info.artifact_uri.removeprefix("file://"), "fit.png").stat().st_size > 10_000


def test_a_round_starts_from_the_last_and_blends_whichever_families_it_has(town):
    town.configure("[training]\nwindow_days = 4")
    name = "ca-lstm:updates=100"
    town.train(name)
    town.pass_hours(24)
    assert Round(town.city, town.now, "next").fit(name).model.card.warm_start
    Round(town.city, town.now, "next").fit("ca-lightgbm")
    assert Round(town.city, town.now, "next").fit("ensemble").model.card.settings == {"weight_ca-lightgbm": 1}


def test_too_few_frames_are_refused_once_and_nothing_is_registered(town):
    town.configure("[training]\nwindow_days = 3")
    shutil.rmtree(town.city.folder / "store/counts/2024-02-17")
    with pytest.raises(NowcastError, match=r"^Training needs 72 hours .* there are 48; .*window_days"):
        train(town.city, MEMBERS)
    assert not town.registry.versions()


def test_an_interrupt_while_the_registry_is_made_leaves_none_behind(monkeypatch):
    def half_made(engine):
        InitialBase.metadata.create_all(engine)
        raise KeyboardInterrupt

    city = write_city()
    monkeypatch.setattr("mlflow.store.db.utils._initialize_tables", half_made)
    with pytest.raises(KeyboardInterrupt):
        Registry(city)
    assert not has_registry(city)
