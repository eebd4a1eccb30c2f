"""Commands that hand out frames and forecasts."""

from typing import Annotated

import typer

from nowcast.cli.monitored import MetricsHost, MetricsPort, start_monitor
from nowcast.cli.options import CITY_FILE, CityFile, Out, open_city
from nowcast.cli.ports import LOOPBACK

app = typer.Typer()


@app.command()
def forecast(
    out: Out,
    hours: Annotated[int, typer.Option(help="How many hours ahead, up to 24.")] = 1,
    city: CityFile = CITY_FILE,
) -> None:
    """Write the champion's forecast for the hours after the last frame."""
    from nowcast.feed.rolling import forecast_now
    from nowcast.feed.tables import forecast_table, write_tables
    from nowcast.frames.derive import Frames

    issued = forecast_now(Frames(open_city(city)), hours)
    write_tables([forecast_table(issued)], out)
    typer.echo(f"Wrote {out}: {issued.model}, version {issued.model_version}.")


@app.command()
def export(
    out: Out,
    raw: Annotated[bool, typer.Option("--raw", help="Skip the privacy gate. Keep the file private.")] = False,
    city: CityFile = CITY_FILE,
) -> None:
    """Write the stored frames."""
    from nowcast.feed.tables import frame_table, write_tables
    from nowcast.frames.derive import Frames
    from nowcast.inputs import stored_hours

    frames = Frames(open_city(city), raw=raw)
    hours = stored_hours(frames)
    write_tables(map(frame_table, frames.span(hours)), out)
    typer.echo(f"Wrote {out}: {len(hours):,} hours.")


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs $NOWCAST_TOKEN.")] = LOOPBACK,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port of the map and the API.")] = 8000,
    metrics_host: MetricsHost = LOOPBACK,
    metrics_port: MetricsPort = None,
    city: CityFile = CITY_FILE,
) -> None:
    """Serve the map and the HTTP API."""
    from nowcast.web.app import create_app
    from nowcast.web.server import Server, token

    place = open_city(city)
    server = Server(host, port, token())
    monitor = start_monitor("web", place, metrics_host, metrics_port)
    typer.echo(f"The map of {place.name} is at {server.url}")
    server.run(create_app(place, monitor, token()))
