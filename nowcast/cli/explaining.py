"""Commands that explain the forecasts and the city."""

import json
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nowcast.city.paths import check_output
from nowcast.cli.options import CITY_FILE, AsJson, CityFile, Models, open_city, split_names
from nowcast.cli.progress import progress_bar
from nowcast.errors import NowcastError

if TYPE_CHECKING:
    from nowcast.models.model import Model

app = typer.Typer()


@app.command()
def explain(
    row: Annotated[int | None, typer.Option(help="With --col: explain this cell's forecast.")] = None,
    col: Annotated[int | None, typer.Option(help="With --row.")] = None,
    time: Annotated[
        str | None, typer.Option(help="The cell's hour, in ISO 8601 with an offset. Default: the next.")
    ] = None,
    version: Annotated[
        str | None, typer.Option(help="A registered version, in place of the champion.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many variables to list.")] = 15,
    as_json: AsJson = False,
    city: CityFile = CITY_FILE,
) -> None:
    """Rank what moves the forecasts (SHAP), over the city or for one cell."""
    from nowcast.evaluation.explain import explain_cell, rank_citywide
    from nowcast.lifecycle.registry import Registry

    if (row is None) != (col is None) or (time and row is None):
        raise NowcastError("To explain a cell, give both --row and --col.")
    hour, registry = _hour(time) if time else None, Registry(open_city(city))
    served = registry.load(registry.version(version).number) if version else registry.champion()
    if served is None:
        raise NowcastError("There is no champion to explain; run `nowcast train` first.")
    frames, named = registry.frames, f"{served.model.card.name}, version {served.version}"
    if row is None or col is None:
        with progress_bar("Explaining"):
            found = rank_citywide(frames, served.model).as_dict()
        heading = (
            f"Mean absolute contribution, in {frames.unit}, to {found['forecasts']:,} forecasts of {named}."
        )
    else:
        found = explain_cell(frames, served.model, row, col, hour).as_dict()
        heading = (
            f"Cell ({row}, {col}) at {found['time']}, as forecast at that hour's start by {named}: "
            f"{found['forecast']:,.2f} {frames.unit}.\n"
            f"That is {found['base']:,.2f} for a typical cell and hour, plus these contributions."
        )
    found |= {"model_version": served.version, "unit": frames.unit, "flags": frames.flags}
    label = "Simulated data. " if frames.city.simulated else ""
    typer.echo(json.dumps(found, indent=1) if as_json else f"{label}{heading}\n{_rankings(found, top)}")


@app.command()
def report(
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    models: Models = "persistence,seasonal,ca-lightgbm,ca-lstm",
    test_hours: Annotated[int, typer.Option(min=1, help="How many of the last hours to test on.")] = 24,
    days: Annotated[int, typer.Option(min=1, help="How many of the last stored days to use.")] = 35,
    city: CityFile = CITY_FILE,
) -> None:
    """Write one self-contained HTML page on the models and the city."""
    from nowcast.evaluation.report.page import report
    from nowcast.inputs import stored_hours
    from nowcast.lifecycle.registry import Registry
    from nowcast.models.table import check_name

    check_output(out, (".html", ".htm"))
    names = split_names(models or "")
    for name in names:
        check_name(name)
    registry = Registry(open_city(city))

    def champion() -> "Model | None":
        served = registry.champion()
        return served.model if served else None

    hours = stored_hours(registry.frames)[-24 * days :]
    with progress_bar("Backtesting and drawing"):
        out.write_text(report(registry.frames, hours, names, test_hours, champion), encoding="utf-8")
    typer.echo(f"Wrote {out}.")


def _hour(time: str) -> int:
    from nowcast.hours import hour_of

    with suppress(ValueError):
        if (moment := datetime.fromisoformat(time)).tzinfo:
            return hour_of(moment)
    raise NowcastError(f"--time takes ISO 8601 with an offset, such as 2024-02-05T08:00+01:00, not {time!r}.")


def _rankings(found: dict[str, Any], top: int) -> str:
    def line(entry: dict[str, Any]) -> str:
        start = f"  {entry['name']:<40} {entry.get('category', ''):<14}"
        if "share" in entry:
            return f"{start} {entry['importance']:>12,.2f} {entry['share']:>7.1%}"
        return f"{start} {entry['contribution']:>+12,.2f}"

    lists = {
        f"Variables (the first {min(top, len(found['variables']))} of {len(found['variables'])})": found[
            "variables"
        ][:top],
        "Categories": found["categories"],
        "Groups": found["groups"],
    }
    return "\n".join("\n".join(["", title, *map(line, entries)]) for title, entries in lists.items())
