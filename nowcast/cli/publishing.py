"""Commands that hand out frames and forecasts."""

from typing import Annotated

import typer

from nowcast.cli.monitored import MetricsHost, MetricsPort, start_monitor
from nowcast.cli.options import CITY_FILE, CityFile, Out, open_city
from nowcast.cli.ports import LOOPBACK
from nowcast.cli.progress import progress_bar

app = typer.Typer()
ByZone = Annotated[bool, typer.Option("--zones", help="A row per zone in place of cells.")]


@app.command()
def forecast(
    out: Out,
    hours: Annotated[int, typer.Option(help="How many hours ahead, up to 24.")] = 1,
    zones: ByZone = False,
    city: CityFile = CITY_FILE,
) -> None:
    """Write the champion's forecast, as .csv, .parquet, .geojson, .tif or .nc."""
    from nowcast.feed import exports
    from nowcast.feed.reader import Reader
    from nowcast.feed.rolling import BASELINE, forecast_now
    from nowcast.frames.derive import Frames

    exports.format_of(out, zones)  # before the wait
    frames = Frames(open_city(city))
    issued = forecast_now(frames, hours)
    exports.export_forecast(Reader(frames), issued, out, zones)
    if issued.model_version != BASELINE:
        typer.echo(f"Wrote {out}: {issued.model}, version {issued.model_version}, in {issued.unit}.")
    else:
        typer.echo(
            f"Wrote {out}: the {issued.model} baseline, in {issued.unit}. "
            "No champion can serve; `nowcast status` says why."
        )


@app.command()
def export(
    out: Out,
    start: Annotated[str | None, typer.Option(help="A date or time; local without an offset.")] = None,
    end: Annotated[str | None, typer.Option(help="The same; not included.")] = None,
    zones: ByZone = False,
    raw: Annotated[
        bool, typer.Option("--raw", help="Skip the privacy gate and calibration. Keep the file private.")
    ] = False,
    city: CityFile = CITY_FILE,
) -> None:
    """Write the stored frames, as .csv, .parquet, .geojson, .tif or .nc."""
    from nowcast.feed import exports
    from nowcast.feed.ranges import exported_hours, stored_between
    from nowcast.feed.reader import Reader
    from nowcast.frames.derive import Frames
    from nowcast.inputs import stored_hours

    frames = Frames(open_city(city), raw=raw)
    stored = stored_hours(frames) if zones else exported_hours(frames)
    hours = stored_between(start, end, stored, frames.city.timezone)
    with progress_bar() as report:
        exports.export_frames(Reader(frames), hours, out, zones, report)
    typer.echo(f"Wrote {out}: {len(hours):,} hours, in {frames.unit}.")


@app.command()
def calibrate(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report the fit, and change nothing.")] = False,
    city: CityFile = CITY_FILE,
) -> None:
    """Fit the feed to the city's residents, so that it is published in people."""
    from nowcast.feed.people import fit_people
    from nowcast.frames.store import Store

    place = open_city(city)
    fit = fit_people(place)
    for note in fit.notes:
        typer.echo(note)
    typer.echo(
        f"People per unit of {place.signalling.unit} at night: {fit.night_factor:.4g} "
        f"({fit.cells:,} cells, {fit.nights} nights)."
    )
    typer.echo(
        f"On {fit.areas} held-out areas: totals are off by {fit.area_error:.0%} of their residents; "
        f"R² is {fit.area_r2:.2f} by area and {fit.cell_r2:.2f} by cell."
        if fit.areas > 1
        else "The residents cover one area only, so none could be held out."
    )
    if fit.area_r2 <= 0:
        typer.echo("The feed says little about where people live here. Read its people as an index.")
    if not dry_run:
        fit.calibration.save(Store(place).files)
        typer.echo("Frames are now in people. Next: nowcast train")


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs $NOWCAST_TOKEN.")] = LOOPBACK,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port of the map and the API.")] = 8000,
    preview: Annotated[bool, typer.Option(help="Forecast for the map while no worker runs.")] = True,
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
    server.run(create_app(place, monitor, token(), preview=preview))
