"""Starting the whole stack on one machine."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from nowcast.cli.options import CITY_FILE, CityFile, open_city

app = typer.Typer()
Pace = Annotated[float, typer.Option(min=0.1, max=3600, help="How fast the simulated clock runs.")]
_SECONDS_PER_HOUR = 3
_AIRFLOW_HISTORY = timedelta(days=30)
_PRUNE_SECONDS = 4 * 3600


@app.command()
def up(
    demo: Annotated[bool, typer.Option("--demo", help="Feed the stack a simulated city.")] = False,
    seconds_per_hour: Pace = _SECONDS_PER_HOUR,
    city: Annotated[Path | None, typer.Option("--city", "-c", help="The city file.")] = None,
) -> None:
    """Run every service on this machine, with Kafka, MLflow, Airflow and Prometheus."""
    from nowcast.cli.stack.plan import Plan
    from nowcast.cli.stack.running import run_stack
    from nowcast.demo.live import demo_city_file
    from nowcast.home import home

    city_file = city or (demo_city_file(home()) if demo else CITY_FILE)
    run_stack(Plan(open_city(city_file), city_file, seconds_per_hour if demo else None))


@app.command(hidden=True)
def simulate(seconds_per_hour: Pace = _SECONDS_PER_HOUR, city: CityFile = CITY_FILE) -> None:
    """Send a simulated city through Kafka, as `up --demo` does."""
    from nowcast.demo.live import LiveCity
    from streams.sender import Sender

    place = open_city(city)
    live, sender = LiveCity(place), Sender(place)
    for records, weather in live.slots(seconds_per_hour):
        if len(weather):
            sender.weather(weather)
        sender.records(records)
        sender.confirm()


@app.command(hidden=True)
def prune_airflow(folder: Annotated[Path, typer.Option(envvar="AIRFLOW_HOME")]) -> None:
    """Keep Airflow's runs and logs to the last 30 days, as `up` and Compose do."""
    from nowcast.cli.stack.airflow import prune_airflow

    while True:
        time.sleep(_PRUNE_SECONDS)  # first, so that it does not slow the start
        prune_airflow(folder, datetime.now(UTC) - _AIRFLOW_HISTORY)
