"""The whole job on a simulated city, in one process."""

import itertools
import time
from typing import Annotated

import typer

app = typer.Typer()
_HISTORY_HOURS = 14 * 24
_SECONDS_PER_HOUR = 2


@app.command()
def demo(hours: Annotated[int | None, typer.Option(min=1, help="End after this many hours.")] = None) -> None:
    """Run the whole job on a simulated city, with no broker."""
    from nowcast.demo.backfill import backfill
    from nowcast.demo.simulation import Simulation, write_simulated_city
    from nowcast.feed.rolling import RollingForecast
    from nowcast.frames.derive import Frames
    from nowcast.home import home
    from nowcast.hours import time_of
    from nowcast.lifecycle.registry import Registry
    from nowcast.lifecycle.training import train
    from nowcast.models.scores import Scores

    city = write_simulated_city(home() / "simulated.toml")
    simulation, frames = Simulation(city), Frames(city)
    typer.echo(f"A simulated city of {city.grid.rows} x {city.grid.cols} cells. None of its figures is real.")
    if not frames.store.counts.closed_hours():
        now = int(time.time() // 3600)
        backfill(city, simulation, range(now - _HISTORY_HOURS, now))
    typer.echo("Training CA+LSTM on its history ...")
    champion = Registry(city).champion() or train(city, ["ca-lstm"])[0]
    typer.echo(f"Serving version {champion.version} from the MLflow registry.")

    rolling = RollingForecast(frames)
    rolling.serve(champion)
    history = rolling.advance(frames.store.counts.closed_hours()[-1])
    for hour in itertools.islice(itertools.count(history.end), hours):
        frames.store.forecasts.write(rolling.issue(history, 2))
        backfill(city, simulation, range(hour, hour + 1))
        history = rolling.advance(hour)
        error, persistence = rolling.score(history)[1], Scores.of(history.values[-1], history.values[-2])
        typer.echo(
            f"{time_of(hour):%a %d %b %H:%M} UTC  simulated  "
            f"MAE {error.mae:6.1f}  persistence {persistence.mae:6.1f}"
        )
        time.sleep(0 if hours else _SECONDS_PER_HOUR)
