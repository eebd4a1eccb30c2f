from pathlib import Path

from shapely import Point

from nowcast.context.layer_store import read_layers
from nowcast.frames.store import Store
from tests.support.cities import write_city
from tests.support.maps import write_shapes

RUN = """
from pathlib import Path
from airflow.dag_processing.dagbag import DagBag

dag, states = DagBag().dags["nowcast-town-context"], []
for change in (False, False, True):
    if change:
        Path("newer.geojson").replace("pois.geojson")
    states.append(dag.test(logical_date=None).get_task_instance("rebuild_layers").state)
Path("states").write_text(" ".join(states))
"""


def test_the_dag_rebuilds_the_layers_only_when_a_source_has_changed(airflow):
    city = write_city(more='[context]\nsources = ["pois.geojson"]')
    write_shapes("pois.geojson", [Point(5, 5)], amenity=["cafe"])
    write_shapes("newer.geojson", [Point(5, 5)], amenity=["school"])

    airflow.python("-c", RUN)

    assert Path("states").read_text() == "success skipped success"
    assert list(read_layers(Store(city), city.grid)) == ["poi_education"]
