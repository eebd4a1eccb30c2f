"""Commands for a model's life and the running service."""

from typing import Annotated

import typer

from nowcast.cli.options import CITY_FILE, CityFile, Models, open_city, split_names

app = typer.Typer()


@app.command()
def train(models: Models = None, city: CityFile = CITY_FILE) -> None:
    """Fit models on the stored frames and register them."""
    from nowcast.lifecycle.registry import Registry
    from nowcast.lifecycle.training import train

    place = open_city(city)
    for fit in train(place, split_names(models) if models else place.training.models):
        card = fit.model.card
        typer.echo(
            f"Version {fit.version} ({card.name}): validation MAE {card.validation['mae']:.4g}, "
            f"against {card.validation['persistence_mae']:.4g} for persistence."
        )
    typer.echo(f"The champion is version {Registry(place).aliased()}.")


@app.command()
def worker(
    metrics_port: Annotated[int, typer.Option(help="Where to serve /metrics, on loopback.")] = 9464,
    city: CityFile = CITY_FILE,
) -> None:
    """Publish a forecast for every frame that closes."""
    from streams.worker import Worker

    Worker(open_city(city), metrics_port).run()
