import json
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from nowcast.cli.stack.airflow import prune_airflow
from tests.support.airflow import Airflow
from tests.support.cities import write_city

PARSE = """
import json, sys
from airflow.dag_processing.dagbag import DagBag
bag = DagBag()
heavy = {"torch", "mlflow", "lightgbm"} & set(sys.modules)
print(json.dumps([sorted(bag.dags), bag.import_errors, sorted(heavy)]))
"""

# `recent-mean` always fails, and `seasonal` dies once just after it has registered.
RUN = """
import json
from datetime import timedelta
from airflow.dag_processing.dagbag import DagBag
from nowcast.lifecycle import tasks
from nowcast.lifecycle.training import Round

fit, died = Round.fit, []
def faulty(self, name):
    assert name != "recent-mean"
    fitted = fit(self, name)
    if name == "seasonal" and not died:
        died.append(name)
        raise ConnectionError
    return fitted
Round.fit, tasks.check_name = faulty, len

bag, states = DagBag(), {}
for name in ("review", "retrain", "housekeeping"):
    dag = bag.dags[f"nowcast-simulated-{name}"]
    for task in dag.tasks:
        task.retry_delay = timedelta(0)
    run = dag.test(logical_date=None)
    for one in run.get_task_instances():
        states[f"{one.task_id} {one.map_index}".removesuffix(" -1")] = one.state
with open("states.json", "w") as file:
    json.dump(states, file)
"""


def test_each_city_has_its_dags_and_parsing_them_is_light(tmp_path):
    for name in ("north", "south"):
        write_city(name=name, path=f"{name}.toml")
    airflow = Airflow(tmp_path, [tmp_path / "north.toml", tmp_path / "south.toml"])
    dags, errors, heavy = json.loads(airflow.python("-c", PARSE).splitlines()[-1])
    jobs = ("housekeeping", "retrain", "review")
    assert dags == [f"nowcast-{city}-{job}" for city in ("north", "south") for job in jobs]
    assert (errors, heavy) == ({}, [])


def test_a_run_with_no_date_outlives_a_failed_family_and_registers_nothing_twice(town, airflow, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", raising=False)
    town.configure('[training]\nmodels = ["recent-mean", "seasonal", "persistence"]')
    airflow.python("-c", RUN)
    states = json.loads(Path("states.json").read_text())
    assert states.pop("fit 0") == "failed"
    assert set(states.values()) == {"success"}
    assert {"review", "retrain", "fit 1", "fit 2", "nominate", "prune_store", "prune_versions"} <= set(states)
    versions = town.registry.versions()
    assert sorted(version.family for version in versions) == ["persistence", "seasonal"]
    assert {version.end for version in versions} == {town.now}
    assert town.registry.version(town.registry.aliased()).family == "seasonal"
    check_that_old_runs_are_pruned(Path("airflow").absolute())


def check_that_old_runs_are_pruned(folder):
    def dags_in(table):
        return {dag.rpartition("-")[2] for (dag,) in database.execute(f"SELECT dag_id FROM {table}")}

    old, new = (folder / "logs" / "dag" / run / "attempt=1.log" for run in ("old", "new"))
    for log in (old, new):
        log.parent.mkdir(parents=True)
        log.touch()
    os.utime(old, (0, 0))
    tables, ageing = ("dag_run", "task_instance"), "SET start_date = '2020-01-01 00:00:00'"
    with closing(sqlite3.connect(folder / "airflow.db", isolation_level=None)) as database:
        for table in tables:
            assert database.execute(f"UPDATE {table} {ageing} WHERE dag_id LIKE '%housekeeping'").rowcount
        prune_airflow(folder, datetime(2021, 1, 1, tzinfo=UTC))
        assert [dags_in(table) for table in tables] == [{"review", "retrain"}] * 2
    assert (old.parent.exists(), new.exists()) == (False, True)
