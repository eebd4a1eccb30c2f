from tests.support.airflow import airflow, airflow_database  # noqa: F401
from tests.support.lifecycle import town, town_template  # noqa: F401
