"""Commands that judge models."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nowcast.city.paths import check_output
from nowcast.cli.options import CITY_FILE, CityFile, Models, open_city, split_names
from nowcast.cli.progress import progress_bar

if TYPE_CHECKING:
    from nowcast.evaluation.backtest import Backtest

app = typer.Typer()
_DEFAULT_MODELS = "persistence,seasonal,ensemble"
_COLUMNS = ("MAE", "RMSE", "R2", "Pearson r", "bias", "skill", "coverage", "Moran's I", "MAE at 2 h")


@app.command()
def backtest(
    test_hours: Annotated[int, typer.Option(help="How many of the last stored hours to test on, per fold.")],
    models: Models = _DEFAULT_MODELS,
    out: Annotated[
        Path | None, typer.Option(help="A .parquet or .csv file for the next-hour forecasts.")
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(help="A JSON file for all scores, by hour and cell too.")
    ] = None,
    hours: Annotated[int, typer.Option(help="Score every horizon up to this many hours ahead.")] = 2,
    folds: Annotated[int, typer.Option(help="Rolling origins: fit anew before each of this many spans.")] = 1,
    train_hours: Annotated[
        int | None, typer.Option(help="Fit on only this many hours before a fold.")
    ] = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Score the running hour slot by slot.")] = False,
    city: CityFile = CITY_FILE,
) -> None:
    """Fit before the last hours, then forecast each of them from what was known at the time."""
    import polars as pl

    from nowcast.evaluation.backtest import Backtest, Plan, SharedFits
    from nowcast.feed.tables import TABLE_FORMATS, cell_table, write_tables
    from nowcast.frames.derive import Frames
    from nowcast.inputs import hidden_cells, load_history, stored_hours

    if out:
        check_output(out, TABLE_FORMATS)
    if scores:
        check_output(scores)
    frames = Frames(open_city(city))
    history = load_history(frames, stored_hours(frames))
    plan = Plan(test_hours, folds, train_hours, hours, refresh=refresh)
    names = dict.fromkeys(split_names(models or _DEFAULT_MODELS))
    hidden = hidden_cells(frames, range(plan.spans(history)[0].start, history.end))
    tests, fit = [Backtest(name, history, plan, hidden) for name in names], SharedFits()
    width = max(len("model"), *map(len, names))

    def tables() -> Iterator[pl.DataFrame]:
        print(f"{'model':<{width}}" + "".join(f"{column:>11}" for column in _COLUMNS))
        for test in tests:
            report(f"Fitting {test.model}", 0, len(test.hours))
            for done, (hour, said) in enumerate(test.run(fit), 1):
                report(f"Testing {test.model}", done, len(test.hours))
                if out:
                    grids = {name: getattr(said, name)[0] for name in ("value", "lower", "upper")}
                    table = cell_table(hour, frames.hides(said.value[:1], hour)[0], **grids)
                    yield table.select(pl.lit(test.model).alias("model"), pl.all(), unit=pl.lit(frames.unit))
            print(f"{test.model:<{width}}" + "".join(f"{_shown(one):>11}" for one in _headline(test)))

    with progress_bar() as report:
        if out:
            write_tables(tables(), out)
        else:
            list(tables())
    for test in tests:
        _echo_details(test, frames.city.signalling.slot_minutes)
    if scores:
        scores.write_text(json.dumps([test.summary() for test in tests]), encoding="utf-8")


def _headline(test: "Backtest") -> list[float | None]:
    first, second = test.scores, test.by_horizon.get(2)
    figures = [first.mae, first.rmse, first.r2, first.pearson, first.bias, test.skill, first.coverage]
    return [*figures, test.morans_i, second.mae if second else None]


def _echo_details(test: "Backtest", slot_minutes: int) -> None:
    groups = {
        "horizon": test.by_horizon if len(test.by_horizon) > 2 else {},
        "fold": test.by_fold if len(test.by_fold) > 1 else {},
        "minute": {seen * slot_minutes: scores for seen, scores in test.by_slots_seen.items()},
    }
    for label, group in groups.items():
        if group:
            errors = ", ".join(f"{key}: {_shown(scores.mae)}" for key, scores in group.items())
            typer.echo(f"{test.model}, MAE by {label}: {errors}")


def _shown(figure: float | None) -> str:
    return "none" if figure is None else f"{figure:.5g}" if abs(figure) >= 1 else f"{figure:.4f}"
