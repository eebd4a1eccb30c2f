"""A DAG for each city in `$NOWCAST_CITIES` that lists map sources: rebuild its layers on a change."""

import os
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, task

from nowcast.city.file import load_city


@task.short_circuit
def sources_changed(city_file: str) -> bool:
    from nowcast.context.rebuild import is_stale

    return is_stale(load_city(Path(city_file)))


@task
def rebuild_layers(city_file: str) -> list[str]:
    from nowcast.context.rebuild import rebuild

    city = load_city(Path(city_file))
    return list(rebuild(city, city.context.sources).layers)


for name in os.environ.get("NOWCAST_CITIES", "city.toml").split(os.pathsep):
    city_file = Path(name).absolute()
    city = load_city(city_file)
    if city.context.sources:
        with DAG(
            f"nowcast-{city.name}-context",
            description="Rebuild the map layers when their sources change.",
            schedule=timedelta(minutes=city.context.check_minutes),
            catchup=False,
            max_active_runs=1,
            is_paused_upon_creation=False,
            tags=["nowcast", city.name],
        ):
            sources_changed(str(city_file)) >> rebuild_layers(str(city_file))
