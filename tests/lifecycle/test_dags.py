import json
from pathlib import Path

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


def test_a_run_with_no_date_outlives_a_failed_family_and_registers_nothing_twice(town, airflow):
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
