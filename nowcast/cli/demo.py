"""The whole job on a simulated city, in one process."""

import itertools
import logging
import time
from typing import TYPE_CHECKING, Annotated

import typer

from nowcast.cli.interrupts import interrupt_only_in_pauses
from nowcast.cli.ports import LOOPBACK
from nowcast.errors import NowcastError
from nowcast.hours import DAY_HOURS, time_of

if TYPE_CHECKING:
    from nowcast.city.file import City
    from nowcast.web.server import Server

app = typer.Typer()
# The simulated clock runs fast, so it starts years back and never has to pass the real one.
_START = 441_967  # 09:00 on Tuesday 2 June 2020
_HISTORY_HOURS = 14 * DAY_HOURS
_KEPT_FORECAST_HOURS = 3 * DAY_HOURS
_MODEL = "ca-lstm:updates=1000"  # a short training, so that nobody waits
_SETTINGS = "capacity = { Market = 50_000 }\n"


@app.command()
def demo(
    hours: Annotated[int | None, typer.Option(min=1, help="End after this many simulated hours.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The map's port; a free one if taken.")] = 8000,
    pace: Annotated[float, typer.Option(min=0, help="Seconds per simulated hour, after the first day.")] = 4,
) -> None:
    """Run the whole job on a simulated city, with its map and no broker."""
    import structlog
    from filelock import FileLock, Timeout

    from nowcast.demo.simulation import write_simulated_city
    from nowcast.home import home

    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    try:
        with FileLock(home() / "demo.lock", blocking=False):
            city = write_simulated_city(
                home() / "demo.toml", 30, 44, name="demo", districts=True, more=_SETTINGS
            )
            typer.echo(
                f"A simulated city of {city.grid.rows} x {city.grid.cols} cells. None of its figures is real."
            )
            _play(city, _listen(port), hours, pace)
    except Timeout:
        raise NowcastError("A demo is already running here; stop it, or set another $NOWCAST_HOME.") from None


def _listen(port: int) -> "Server":
    from nowcast.web.server import Server

    try:
        return Server(LOOPBACK, port, None)
    except NowcastError:
        return Server(LOOPBACK, 0, None)


def _train_once(city: "City") -> None:
    from nowcast.lifecycle.registry import Registry

    registry = Registry(city)
    if not registry.standing().champion:
        from nowcast.lifecycle.training import train

        typer.echo("It shows a baseline's forecast while CA+LSTM trains on two weeks of history ...")
        train(city, [_MODEL])
    typer.echo(f"Serving version {registry.standing().champion} from the MLflow registry.")


def _play(city: "City", server: "Server", hours: int | None, pace: float) -> None:
    from nowcast.demo.backfill import backfill
    from nowcast.demo.simulation import Simulation
    from nowcast.feed.live import Live
    from nowcast.frames.derive import Frames
    from nowcast.lifecycle.ledger import summarise
    from nowcast.monitoring import Monitor
    from nowcast.web.app import create_app

    simulation, frames = Simulation(city), Frames(city)
    unwritten = range(max(frames.store.counts.closed_hours().stop, _START), _START + _HISTORY_HOURS)
    if unwritten:
        backfill(city, simulation, unwritten)
    now = first = frames.store.counts.closed_hours().stop
    live = Live(frames, clock=lambda: now * 3600)
    # Before the map can ask for it too: torch crashes if one thread takes up an import that Ctrl-C cut short.
    live.models.follow()
    live.take(first - 1)
    live.beat()
    with server.running(create_app(city, Monitor("web"), clock=lambda: now * 3600)):
        typer.echo(f"The map is at {server.url}")
        _train_once(city)
        live.models.follow()
        pause = interrupt_only_in_pauses()
        for hour in itertools.islice(itertools.count(first), hours):
            pause(max(pace * (hour - first >= DAY_HOURS), (hour + 1) * 3600 - time.time()))
            backfill(city, simulation, range(hour, hour + 1))
            now = hour + 1
            live.beat()
            report = live.take(hour)
            frames.store.forecasts.delete_before(now - _KEPT_FORECAST_HOURS)
            if report and (score := summarise([report])).mae is not None:
                typer.echo(
                    f"{time_of(hour):%a %d %b %H:%M} UTC  simulated  MAE {score.mae:6.1f}  "
                    f"persistence {score.persistence_mae:6.1f}  version {report.model_version}"
                )
