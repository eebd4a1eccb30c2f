"""A retraining DAG for each city file in `$NOWCAST_CITIES`."""

import os
from pathlib import Path

from airflow.sdk import DAG, task

from nowcast.city.file import load_city


@task
def train(city_file: str) -> list[str]:
    from nowcast.lifecycle import training

    city = load_city(Path(city_file))
    return [fit.version for fit in training.train(city, city.training.models)]


for city_file in os.environ.get("NOWCAST_CITIES", "city.toml").split(os.pathsep):
    city = load_city(Path(city_file))
    with DAG(
        f"nowcast-{city.name}-retrain", schedule=city.training.schedule, catchup=False, max_active_runs=1
    ):
        train(city_file)
