"""The broker, and the services that turn records into frames."""

from typing import Annotated

import typer

from nowcast.cli.options import CITY_FILE, CityFile, open_city

app = typer.Typer()


@app.command()
def broker(port: Annotated[int, typer.Option(min=1, max=65535)] = 9092) -> None:
    """Run a local Apache Kafka on loopback."""
    from nowcast.cli.broker import run_broker

    run_broker(port)


@app.command()
def aggregate(city: CityFile = CITY_FILE) -> None:
    """Count signalling from Kafka. Run any number of these."""
    from streams.aggregator import Aggregator

    Aggregator(open_city(city)).run()


@app.command()
def assemble(city: CityFile = CITY_FILE) -> None:
    """Join the aggregators' counts into stored frames. Run one of these."""
    from streams.assembler import Assembler

    Assembler(open_city(city)).run()
