"""Commands that take in files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nowcast.cli.options import CITY_FILE, CityFile, open_city
from nowcast.cli.progress import progress_bar
from nowcast.errors import NowcastError
from nowcast.progress import Report

if TYPE_CHECKING:
    from nowcast.frames.ingest import Loaded

app = typer.Typer()
Files = Annotated[list[Path] | None, typer.Argument(help="Signalling files; they add together.")]
Weather = Annotated[list[Path] | None, typer.Option(help="A weather file; may be given several times.")]


@app.command()
def ingest(
    files: Files = None,
    weather: Weather = None,
    replace: Annotated[bool, typer.Option("--replace", help="Revise slots that are already stored.")] = False,
    city: CityFile = CITY_FILE,
) -> None:
    """Load files into the store, with no broker."""
    from nowcast.frames.ingest import ingest

    with _progress() as report:
        loaded = ingest(open_city(city), files or [], weather or [], replace, report)
    _summarise(loaded, files, f"{loaded.hours:,} hours new or revised")


@app.command()
def replay(files: Files = None, weather: Weather = None, city: CityFile = CITY_FILE) -> None:
    """Put files on Kafka, in time order."""
    from streams.replay import replay

    with _progress() as report:
        loaded = replay(open_city(city), files or [], weather or [], report)
    _summarise(loaded, files, f"{loaded.hours:,} hours sent")


@contextmanager
def _progress() -> Iterator[Report]:
    """A bar, on a terminal only, and word of what to do after Ctrl-C."""
    try:
        with progress_bar() as report:
            yield report
    except KeyboardInterrupt:
        typer.echo("Stopped. Nothing is damaged; run the same command again to finish.", err=True)
        raise


def _summarise(loaded: "Loaded", files: list[Path] | None, outcome: str) -> None:
    typer.echo(f"Read {loaded.rows:,} signalling rows and {loaded.weather_rows:,} weather rows: {outcome}.")
    rejections = [
        f"{rows:,} {'row' if rows == 1 else 'rows'}: {reason}"
        + (f" ({loaded.rejected.examples[reason]})" if reason in loaded.rejected.examples else "")
        for reason, rows in loaded.rejected.most_common()
    ]
    for line in [*(f"Rejected {rejection}." for rejection in rejections), *loaded.notes]:
        typer.echo(line)
    if not (loaded.rows if files else loaded.weather_rows):
        cause = f" Rejected {rejections[0]}." if rejections else ""
        raise NowcastError(
            f"No usable row was found.{cause} Name a file whose columns and sites match the city file."
        )
