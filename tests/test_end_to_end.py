"""The whole path on real Milan data, with real Kafka, Airflow and MLflow."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from nowcast.city.file import load_city
from nowcast.cli.ports import free_port
from nowcast.frames.store import Store
from nowcast.lifecycle.registry import Registry
from tests.support.http import scrape
from tests.support.processes import nowcast, wait_for


def plain_sum(rows):
    """(hours, 20, 20). Milan's cell ids count from 1 over 100 columns, and this grid starts at cell 4263."""
    rows = rows.assign(row=(rows.CellID - 1) // 100, col=(rows.CellID - 1) % 100)
    sums = rows.groupby(["datetime", "row", "col"])[
        ["smsin", "smsout", "callin", "callout", "internet"]
    ].sum()
    return sums.sum(axis=1).to_numpy().reshape(-1, 20, 20)


def exported(**options):
    nowcast("export", "--out", "frames.csv", **options)
    return pd.read_csv("frames.csv").value.to_numpy().reshape(-1, 20, 20)


def test_milan_from_kafka_to_a_published_forecast(data, broker, processes, airflow, tmp_path):
    milan = data / "milan"
    settings = (milan / "week.toml").read_text().replace("grid.geojson", str(milan / "grid.geojson"))
    Path("city.toml").write_text(f'{settings}\n{broker.section}[training]\nmodels = ["ca-lstm"]\n')
    city, port = load_city(Path("city.toml")), free_port()
    week = pd.read_csv(milan / "week.csv.gz")
    week[week.datetime < "2013-11-10"].to_csv("six-days.csv", index=False)
    week[week.datetime >= "2013-11-10"].to_csv("seventh-day.csv", index=False)
    truth = plain_sum(week)

    def next_hour_forecasts():
        messages = [json.loads(message.value) for message in broker.read("nowcast.milan-week.forecasts")]
        return [message for message in messages if message["horizon"] == 1]

    processes.start("aggregate")
    processes.start("assemble")
    processes.start("worker", "--metrics-port", port)
    nowcast("replay", "six-days.csv", "--weather", milan / "weather.csv")
    wait_for(lambda: len(next_hour_forecasts()) == 144)
    assert {(one["model_version"], *one["flags"][:1]) for one in next_hour_forecasts()} == {
        ("baseline", "baseline")
    }

    airflow.python("-m", "airflow", "dags", "test", "nowcast-milan-week-retrain")
    assert Registry(city).champion().model.card.name == "ca-lstm"

    wait_for(lambda: scrape(port)["model_version"] == 1)
    nowcast("replay", "seventh-day.csv")
    wait_for(lambda: scrape(port)["forecasts_total"] == 168 and scrape(port)["consumer_lag_messages"] == 0)
    served = next_hour_forecasts()[144:]
    assert {(one["model"], one["model_version"]) for one in served} == {("ca-lstm", "1")}
    assert served[0]["time"] == "2013-11-10T00:00:00+00:00"
    errors = abs(np.array([one["value"] for one in served[:-1]]) - truth[145:])
    wait_for(lambda: np.isclose(scrape(port)["forecast_mae 1"], errors[-1].mean(), rtol=1e-4))
    store = Store(city)
    assert np.allclose(
        store.forecasts.read(*next(store.forecasts.issue_times())).value[0], served[-1]["value"]
    )

    on_topic = {one.key: json.loads(one.value)["value"] for one in broker.read("nowcast.milan-week.frames")}
    np.testing.assert_allclose(list(on_topic.values()), truth, rtol=1e-12)
    np.testing.assert_allclose(exported(), truth, rtol=1e-12)

    from_files = {"NOWCAST_HOME": str(tmp_path / "files")}
    nowcast("ingest", milan / "week.csv.gz", "--weather", milan / "weather.csv", env=from_files)
    np.testing.assert_allclose(exported(env=from_files), truth, rtol=1e-12)

    models = "persistence,ca-lstm"
    nowcast("backtest", "--test-hours", 24, "--models", models, "--out", "test.parquet", env=from_files)
    backtest = {
        name: rows.value.to_numpy().reshape(24, 20, 20)
        for name, rows in pd.read_parquet("test.parquet").groupby("model")
    }
    assert round(abs(backtest["persistence"] - truth[144:]).mean(), 1) == 147.8
    assert abs(backtest["ca-lstm"] - truth[144:]).mean() < 110
    np.testing.assert_allclose(backtest["ca-lstm"][1:], [one["value"] for one in served[:-1]], rtol=1e-3)
