"""The broker, and the services that turn records into frames."""

from typing import Annotated

import typer

from nowcast.cli.monitored import MetricsHost, MetricsPort, start_monitor
from nowcast.cli.options import CITY_FILE, CityFile, open_city
from nowcast.cli.ports import LOOPBACK

app = typer.Typer()


@app.command()
def broker(port: Annotated[int, typer.Option(min=1, max=65535)] = 9092) -> None:
    """Run a local Apache Kafka on loopback."""
    from nowcast.cli.broker import run_broker

    run_broker(port)


@app.command()
def aggregate(
    metrics_host: MetricsHost = LOOPBACK, metrics_port: MetricsPort = None, city: CityFile = CITY_FILE
) -> None:
    """Count signalling from Kafka. Run any number of these."""
    from streams.aggregator import Aggregator

    place = open_city(city)
    Aggregator(place, start_monitor("aggregator", place, metrics_host, metrics_port)).run()


@app.command()
def assemble(
    metrics_host: MetricsHost = LOOPBACK, metrics_port: MetricsPort = None, city: CityFile = CITY_FILE
) -> None:
    """Join the aggregators' counts into stored frames. Run one of these."""
    from streams.assembler import Assembler

    place = open_city(city)
    Assembler(place, start_monitor("assembler", place, metrics_host, metrics_port)).run()
