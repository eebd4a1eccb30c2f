"""The command that starts a new city."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nowcast.city.paths import check_output
from nowcast.cli.options import CITY_FILE, CityFile
from nowcast.errors import NowcastError

app = typer.Typer()


@app.command()
def init(
    timezone: Annotated[str, typer.Option(help="The city's IANA zone, such as Europe/Rome.")],
    kind: Annotated[
        Literal["events", "activity", "presence"], typer.Option(help="What the feed's rows are.")
    ],
    bbox: Annotated[str | None, typer.Option(help="The area, as west,south,east,north in degrees.")] = None,
    boundary: Annotated[
        Path | None, typer.Option(help="The area, as a GeoJSON or other vector file.")
    ] = None,
    name: Annotated[str, typer.Option(help="Names the city's topics, store and model.")] = "city",
    country: Annotated[str | None, typer.Option(help="Whose holidays apply, such as IT.")] = None,
    cell_size: Annotated[int, typer.Option(min=10, help="In metres.")] = 250,
    sites: Annotated[
        Path | None, typer.Option(help="The masts or polygons that the feed reports at.")
    ] = None,
    site_id: Annotated[str, typer.Option(help="The id column of that file.")] = "site",
    city: CityFile = CITY_FILE,
) -> None:
    """Write a city file for an area."""
    from nowcast.city.file import parse_city
    from nowcast.city.template import area_of_box, area_of_file, city_text, grid_over
    from nowcast.records.sites import load_sites

    if city.exists():
        raise NowcastError(f"{city} exists already; edit it, or name another with -c.")
    check_output(city)
    if bool(bbox) == bool(boundary):
        raise NowcastError("Give the area with either --bbox or --boundary.")
    grid = grid_over(area_of_file(boundary) if boundary else area_of_box(bbox or "", timezone), cell_size)
    settings = {"name": name, "timezone": timezone, "kind": kind, "site_id": site_id, **grid}
    text = city_text(city.parent, country, sites, **settings)
    place = parse_city(text, city)
    site_count = len(load_sites(place))
    city.write_text(text, encoding="utf-8")
    typer.echo(
        f"Wrote {city}: {place.grid.rows} x {place.grid.cols} cells of {cell_size} m in {place.grid.crs}, "
        f"with {site_count:,} sites. Next: nowcast ingest FILE"
    )
