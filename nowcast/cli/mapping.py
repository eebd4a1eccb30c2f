"""Commands for the city's map."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nowcast.cli.options import CITY_FILE, AsJson, CityFile, open_city
from nowcast.cli.progress import progress_bar
from nowcast.errors import NowcastError

if TYPE_CHECKING:
    from nowcast.context.city_map import CityMap

app = typer.Typer()

Column = Annotated[str | None, typer.Option(help="The column of a vector file that holds the classes.")]


@app.command()
def context(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="OpenStreetMap extracts or vector files, in place of context.sources."),
    ] = None,
    column: Column = None,
    city: CityFile = CITY_FILE,
) -> None:
    """Turn the city's map into per-cell layers for the models."""
    from nowcast.city.layers import Source
    from nowcast.context.rebuild import rebuild

    if column and not files:
        raise NowcastError("--column goes with a FILE; in context.sources, give the source a `column`.")
    opened = open_city(city)
    sources = [Source(path=path, column=column) for path in files or []] or opened.context.sources
    with progress_bar("Making layers"):
        rebuilt = rebuild(opened, sources)
    typer.echo(_contents(rebuilt.city_map))
    if len(rebuilt.city_map.buildings):
        typer.echo(f"Predicted {rebuilt.predicted:,} building types.")
    typer.echo(f"\n{'layer':<40} {'cells':>8} {'mean':>10} {'largest':>10}")
    for name, layer in rebuilt.layers.items():
        typer.echo(f"{name:<40} {(layer > 0).sum():>8,} {layer.mean():>10.5g} {layer.max():>10.5g}")
    typer.echo(f"\nStored {len(rebuilt.layers)} layers. Models use them from their next training on.")


@app.command()
def buildings(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="An OpenStreetMap extract, or a vector file of outlines and then any other maps."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(help="A .gpkg, .geojson, .parquet or .csv file for the typed buildings.")
    ] = None,
    as_json: AsJson = False,
    column: Column = None,
    add: Annotated[
        list[str] | None, typer.Option(metavar="TAG=CLASS", help="Put a `building` tag in a class.")
    ] = None,
    outline_px: Annotated[
        int | None, typer.Option(min=8, max=256, help="The size of an outline's picture.")
    ] = None,
    grid_search: Annotated[bool, typer.Option(help="Tune LightGBM by a 3-fold grid search.")] = False,
    city: Annotated[
        Path | None, typer.Option("--city", "-c", help="A city file whose context.building_types to use.")
    ] = None,
) -> None:
    """Predict unknown building types, and score the predictions on mapped ones."""
    from nowcast.city.layers import BuildingTypes, Source
    from nowcast.context.building_features import building_features
    from nowcast.context.building_file import check_building_file, write_buildings
    from nowcast.context.building_types import MIN_TYPED, can_learn, fill_types, score_types
    from nowcast.context.city_map import read_map

    settings = open_city(city).context.building_types if city else BuildingTypes()
    grid_search = grid_search or settings.grid_search
    out = out or (None if as_json else Path(f"{files[0].name.split('.')[0]}-buildings.gpkg"))
    if out:
        check_building_file(out, files)
    first = Source(path=files[0], column=column, theme="buildings" if column else None)
    sources = [first, *(Source(path=path) for path in files[1:])]
    with progress_bar("Reading the map"):
        city_map = read_map(sources, classes=_with_added(settings.classes, add or []))
    if not can_learn(city_map.buildings):
        raise NowcastError(
            f"Learning needs {MIN_TYPED} buildings with a known type, of two classes or more, and {files[0]} "
            "has too few; use a larger map, name its column of types with --column, or --add its tags."
        )
    with progress_bar("Learning building types"):
        features = building_features(city_map, outline_px or settings.outline_px)
        scores = score_types(city_map.buildings, features, grid_search)
    counts = {
        "buildings": len(city_map.buildings),
        "unknown": int((city_map.buildings["kind"] == "unknown").sum()),
        "repaired": city_map.repaired["buildings"],
        "dropped": city_map.dropped["buildings"],
    }
    typer.echo(
        json.dumps(counts | scores, indent=1) if as_json else f"{_contents(city_map)}\n{_table(scores)}"
    )
    if out:
        with progress_bar("Predicting"):
            write_buildings(fill_types(city_map.buildings, features, grid_search), out)
        typer.echo(f"Wrote {out}, with {counts['unknown']:,} predicted types.", err=as_json)


def _with_added(classes: dict[str, tuple[str, ...]], pairs: list[str]) -> dict[str, tuple[str, ...]]:
    for pair in pairs:
        tag, _, name = pair.rpartition("=")
        if not (tag and name):
            raise NowcastError(f"--add takes TAG=CLASS, such as cabin=residential, not {pair!r}.")
        classes = classes | {name: (*classes.get(name, ()), tag)}
    return classes


def _contents(city_map: "CityMap") -> str:
    labels = {"buildings": "buildings", "land_use": "land-use plots", "roads": "roads", "pois": "POIs"}
    return "\n".join(
        f"{len(getattr(city_map, theme)):>9,} {label} "
        f"({city_map.repaired[theme]:,} repaired; {city_map.dropped[theme]:,} more were beyond repair)"
        for theme, label in labels.items()
        if len(getattr(city_map, theme)) or city_map.dropped[theme]
    )


def _table(scores: dict[str, Any]) -> str:
    lines = [f"\n{'split':<8} {'accuracy':>9} {'weighted F1':>12} {'macro F1':>9}"]
    lines += [
        f"{split:<8} {found['accuracy']:>9.3f} {found['weighted_f1']:>12.3f} {found['macro_f1']:>9.3f}"
        for split in ("random", "blocks")
        if (found := scores[split])
    ]
    return "\n".join([*lines, f"The largest class is {scores['majority_share']:.1%} of the mapped types.\n"])
