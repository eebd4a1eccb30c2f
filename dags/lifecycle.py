"""Three Airflow DAGs for each city file in `$NOWCAST_CITIES`: retrain, review and housekeeping."""

import os
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, CronTriggerTimetable, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

from nowcast.city.file import load_city

if TYPE_CHECKING:
    from nowcast.lifecycle.training import Round

_RETRIES = {"retries": 2, "retry_delay": timedelta(minutes=1)}


def _round(city_file: Path, cutoff: int | None) -> "Round":
    from nowcast.lifecycle.training import Round

    if cutoff is None:
        raise AirflowSkipException("No round was planned.")
    return Round(load_city(city_file), cutoff, f"{get_current_context()['run_id']} {cutoff}")


@task.short_circuit
def plan(city_file: str, params: dict[str, Any] | None = None) -> int | None:
    from nowcast.lifecycle import tasks

    return tasks.plan(load_city(Path(city_file)), bool(params and params["only_if_needed"]))


@task(map_index_template="{{ task.op_kwargs['name'] }}", execution_timeout=timedelta(hours=6))
def fit(city_file: str, cutoff: int | None, name: str) -> str:
    return _round(Path(city_file), cutoff).fit(name).version


@task(trigger_rule="all_done")
def nominate(city_file: str, cutoff: int | None) -> list[str]:
    return _round(Path(city_file), cutoff).finish()


@task.short_circuit(retries=0)
def review(city_file: str) -> bool:
    from nowcast.lifecycle import tasks

    return tasks.review(load_city(Path(city_file)))


@task
def prune_store(city_file: str) -> None:
    from nowcast.lifecycle import housekeeping

    housekeeping.prune_store(load_city(Path(city_file)))


@task
def prune_versions(city_file: str) -> list[str]:
    from nowcast.lifecycle import housekeeping

    return housekeeping.prune_versions(load_city(Path(city_file)))


def add_dags(city_file: str) -> None:
    city = load_city(Path(city_file))
    prefix, training = f"nowcast-{city.name}", city.training
    shared = {
        "catchup": False,
        "max_active_runs": 1,
        "is_paused_upon_creation": False,
        "default_args": _RETRIES,
        "tags": ["nowcast", city.name],
    }

    with DAG(
        f"{prefix}-retrain",
        description="Train and register every family, and put the best forward.",
        schedule=CronTriggerTimetable(training.schedule, timezone=city.timezone),
        params={"only_if_needed": False},
        max_active_tasks=training.parallel,
        **shared,
    ):
        cutoff = last = plan(city_file)
        if families := [name for name in dict.fromkeys(training.models) if name != "ensemble"]:
            last = fit.partial(city_file=city_file, cutoff=cutoff).expand(name=families)
        if "ensemble" in training.models:
            blend = fit.override(task_id="ensemble", trigger_rule="all_done", map_index_template=None)
            last = last >> blend(city_file=city_file, cutoff=cutoff, name="ensemble")
        last >> nominate(city_file, cutoff)
        # A run takes the state of its last tasks. This one is last too, so that a failed plan fails the run.
        cutoff >> EmptyOperator(task_id="planned")

    with DAG(
        f"{prefix}-review",
        description="Judge the challenger, and retrain on drift.",
        schedule=timedelta(seconds=training.review_seconds),
        **shared,
    ):
        review(city_file) >> TriggerDagRunOperator(
            task_id="retrain", trigger_dag_id=f"{prefix}-retrain", conf={"only_if_needed": True}
        )

    with DAG(f"{prefix}-housekeeping", description="Apply the retentions.", schedule="@daily", **shared):
        prune_store(city_file)
        prune_versions(city_file)


for name in os.environ.get("NOWCAST_CITIES", "city.toml").split(os.pathsep):
    add_dags(str(Path(name).absolute()))
