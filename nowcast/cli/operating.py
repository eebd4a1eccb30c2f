"""Commands for a model's life and the running service."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from nowcast.cli.monitored import MetricsHost, MetricsPort, start_monitor
from nowcast.cli.options import CITY_FILE, AsJson, CityFile, Models, open_city, split_names
from nowcast.cli.ports import LOOPBACK
from nowcast.cli.progress import progress_bar

if TYPE_CHECKING:
    from nowcast.city.file import City
    from nowcast.feed.status import Status

app = typer.Typer()
_PINNED = "is champion, and pinned until `nowcast unpin`. A running worker swaps to it within 30 s."


@app.command()
def train(models: Models = None, city: CityFile = CITY_FILE) -> None:
    """Fit models on the stored frames and register them."""
    place = open_city(city)
    with progress_bar("Training"):
        from nowcast.lifecycle.training import train

        train(place, split_names(models) if models else place.training.models, partial(print, flush=True))


@app.command()
def promote(
    version: Annotated[int, typer.Argument(help="The version's number in MLflow.")],
    city: CityFile = CITY_FILE,
) -> None:
    """Make a version the champion, and pin it."""
    from nowcast.lifecycle import aliases
    from nowcast.lifecycle.registry import Registry

    typer.echo(f"Version {aliases.promote(Registry(open_city(city)), str(version))} {_PINNED}")


@app.command()
def rollback(city: CityFile = CITY_FILE) -> None:
    """Go back to the previous champion, and pin it."""
    from nowcast.lifecycle import aliases
    from nowcast.lifecycle.registry import Registry

    typer.echo(f"Version {aliases.rollback(Registry(open_city(city)))} {_PINNED}")


@app.command()
def unpin(city: CityFile = CITY_FILE) -> None:
    """Let the gate replace a champion that a person chose."""
    from nowcast.lifecycle import aliases
    from nowcast.lifecycle.registry import Registry

    version = aliases.unpin(Registry(open_city(city)))
    typer.echo(f"Version {version} serves until a challenger beats it." if version else "Nothing was pinned.")


@app.command()
def status(
    as_json: AsJson = False,
    city: CityFile = CITY_FILE,
) -> None:
    """Show how the service stands, what is wrong, and what to do next."""
    from nowcast.feed.status import read_status

    place = open_city(city)
    found = read_status(place)
    if as_json:
        typer.echo(found.model_dump_json(indent=1))
        return
    for label, text in _status_lines(place, found):
        typer.echo(f"{label:<11} {text}")
    typer.echo("" if found.problems else "\nNothing needs attention.")
    for problem in found.problems:
        typer.echo(f"! {problem.what}\n  {problem.fix}".rstrip())


@app.command()
def worker(
    metrics_host: MetricsHost = LOOPBACK, metrics_port: MetricsPort = None, city: CityFile = CITY_FILE
) -> None:
    """Publish a forecast for every frame, score it, and watch for drift and crowds."""
    place = open_city(city)
    monitor = start_monitor("worker", place, metrics_host, metrics_port)
    from streams.worker import Worker

    Worker(place, monitor).run()


def _status_lines(city: "City", found: "Status") -> Iterator[tuple[str, str]]:
    from zoneinfo import ZoneInfo

    first, last, issued = (
        time and f"{time.astimezone(ZoneInfo(city.timezone)):%Y-%m-%d %H:%M %Z}"
        for time in (found.first_frame, found.last_frame, found.last_forecast)
    )
    yield "City", f"{found.city} (simulated)" if found.simulated else found.city
    yield "Frames", f"{first} to {last}" if last else "none"
    yield "Forecast", f"last issued {issued}" if issued else "none published"
    serving = "a baseline" if found.serving == "baseline" else f"version {found.serving}"
    yield "Worker", f"running, serving {serving}" if found.worker_running else "not running"
    pin = ", pinned (`nowcast unpin` releases it)" if found.pinned else ""
    yield "Champion", f"version {found.champion}{pin}" if found.champion else "none"
    if found.challenger:
        hours = f"{found.trial_hours} of {city.promotion.hours} hours scored live"
        yield "Challenger", f"version {found.challenger}, {hours}"
    if found.verdict:
        yield "Gate", found.verdict
    if (live := found.live).mae is not None and live.persistence_mae is not None:
        scores = f"MAE {live.mae:.4g} against {live.persistence_mae:.4g} for persistence"
        yield "Live score", f"{scores}, 80% intervals covering {live.coverage:.0%}, over {live.hours} hours"
    for finding in found.drift[:5]:
        yield "Drift", f"{finding.area}: {finding.detail}"
