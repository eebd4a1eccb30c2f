"""Commands that hand out frames and forecasts."""

from typing import Annotated

import typer

from nowcast.cli.options import CITY_FILE, CityFile, Out, open_city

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
