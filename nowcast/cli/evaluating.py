"""Commands that judge models."""

from pathlib import Path
from typing import Annotated

import typer

from nowcast.cli.options import CITY_FILE, CityFile, Models, open_city, split_names

app = typer.Typer()


@app.command()
def backtest(
    test_hours: Annotated[int, typer.Option(help="How many of the last stored hours to test on.")],
    models: Models = "persistence,seasonal,ca-lstm",
    out: Annotated[Path | None, typer.Option(help="A .parquet or .csv file for the forecasts.")] = None,
    city: CityFile = CITY_FILE,
) -> None:
    """Fit before the last hours, then forecast each of them one hour ahead."""
    import polars as pl

    from nowcast.evaluation.backtest import backtest
    from nowcast.feed.tables import cell_table, write_tables
    from nowcast.frames.derive import Frames
    from nowcast.inputs import load_history, stored_hours

    frames = Frames(open_city(city))
    history = load_history(frames, stored_hours(frames))
    tables: list[pl.DataFrame] = []
    for name in split_names(models or ""):
        result = backtest(name, history, test_hours)
        typer.echo(f"{name:<16} MAE {result.scores.mae:<10.5g} RMSE {result.scores.rmse:.5g}")
        tables += (
            cell_table(hour, grid < frames.threshold, value=grid).select(
                pl.lit(name).alias("model"), pl.all()
            )
            for hour, grid in zip(result.hours, result.forecasts, strict=True)
        )
    if out:
        write_tables(tables, out)
