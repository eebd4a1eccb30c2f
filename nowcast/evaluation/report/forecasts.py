"""The report's sections on the models."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib import colormaps

from nowcast.evaluation.backtest import Backtest
from nowcast.evaluation.explain import GROUPS, rank_citywide
from nowcast.evaluation.report.blocks import BLUE, ORANGE, Blocks, Chart, NoData, Table, panels
from nowcast.frames.derive import Frames
from nowcast.hours import DAY_HOURS
from nowcast.models.convergence import convergence
from nowcast.models.history import History
from nowcast.models.model import Model

_GAN_SEEDS = 3
_VARIABLES_SHOWN = 30
_COLOURS = dict(zip(GROUPS, colormaps["tab10"](range(len(GROUPS))), strict=True))


def _best_first(results: Sequence[Backtest]) -> list[Backtest]:
    scored = [result for result in results if result.scores.count]
    if not scored:
        raise NoData("Every cell is hidden or missing in the test hours.")
    return sorted(scored, key=lambda result: result.scores.mae or 0)


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.0%}"


def comparison(results: Sequence[Backtest]) -> Blocks:
    results = _best_first(results)
    yield (
        f"Each model was fitted before the last {len(results[0].hours)} hours, and forecast each of them one "
        "hour ahead. Bias is forecast minus truth. Coverage is that of the 80% interval."
    )
    rows = [
        [name, scores.mae, scores.rmse, scores.bias, scores.r2, _percent(scores.coverage)]
        for name, scores in ((result.model, result.scores) for result in results)
    ]
    yield Table(["Model", "MAE", "RMSE", "Bias", "R²", "Coverage"], rows)


def error_maps(results: Sequence[Backtest]) -> Blocks:
    results = _best_first(results)
    maps, bias = [result.cell_mae for result in results], results[0].cell_bias
    figure, (*all_axes, last) = panels(len(results) + 1, 3, 2.7)
    top, widest = np.nanquantile(maps, 0.98), np.nanquantile(abs(bias), 0.98)
    for axes, result, errors in zip(all_axes, results, maps, strict=True):
        picture = axes.imshow(errors, origin="lower", cmap="YlOrBr", vmin=0, vmax=top)
        figure.colorbar(picture, shrink=0.8, extend="max")
        axes.set_title(f"MAE of {result.model}")
    picture = last.imshow(bias, origin="lower", cmap="RdBu_r", vmin=-widest, vmax=widest)
    figure.colorbar(picture, shrink=0.8, extend="both")
    last.set_title(f"Bias of {results[0].model}")
    for axes in (*all_axes, last):
        axes.set_facecolor("lightgrey")
        axes.locator_params(integer=True, min_n_ticks=1)
    yield "By row and column, with north at the top. Grey cells are hidden or were not observed."
    yield Chart(figure, "Maps of each model's error")


def error_by_hour(results: Sequence[Backtest]) -> Blocks:
    figure, (axes,) = panels(1, 1)
    for result in _best_first(results):
        errors = [result.by_hour[hour].mae if hour in result.by_hour else None for hour in range(DAY_HOURS)]
        axes.plot(np.array(errors, float), "o-", markersize=3, label=result.model)
    axes.set(xlabel="local hour", ylabel="MAE", xticks=range(DAY_HOURS), ylim=0)
    figure.legend(loc="outside right upper")
    yield Chart(figure, "Each model's error by hour of the day")


def gan_convergence(history: History) -> Blocks:
    figure, (axes,) = panels(1, 1)
    for (name, errors), colour in zip(convergence(history, _GAN_SEEDS).items(), (BLUE, ORANGE), strict=True):
        epochs = np.arange(1, errors.shape[1] + 1)
        axes.plot(epochs, errors.mean(axis=0), color=colour, label=name)
        axes.fill_between(
            epochs, errors.min(axis=0), errors.max(axis=0), color=colour, alpha=0.2, linewidth=0
        )
    axes.set(xlabel="epoch", ylabel="RMSE on the training hours", ylim=0)
    figure.legend(loc="outside right upper")
    yield (
        "A GAN that sees the previous frame, against one with noise alone, on the central 3 x 3 cells. "
        f"The line is the mean of {_GAN_SEEDS} seeds, and the band their range."
    )
    yield Chart(figure, "The error of two GANs as they train")


def shap_rankings(frames: Frames, champion: Callable[[], Model | None]) -> Blocks:
    if (model := champion()) is None:
        raise NoData("There is no champion to explain; run `nowcast train`.")
    ranking = rank_citywide(frames, model)
    shown = [variable for variable in ranking.variables[:_VARIABLES_SHOWN] if variable["importance"]]
    if not shown:
        raise NoData("The champion forecasts the same for every cell and hour.")
    figure, (axes,) = panels(1, 1, 0.19 * len(shown) + 1.3)
    for category, colour in _COLOURS.items():
        if ranks := [rank for rank, variable in enumerate(shown) if variable["category"] == category]:
            axes.scatter([shown[rank]["importance"] for rank in ranks], ranks, color=colour, label=category)
    axes.set_yticks(range(len(shown)), [variable["name"][:50] for variable in shown])
    axes.set(xlabel="mean absolute contribution (logarithmic)", xscale="log", ylim=(len(shown), -1))
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    axes.grid(axis="y", linewidth=0.3)
    figure.legend(loc="outside right upper")
    yield (
        f"What sets the champion's forecasts ({ranking.model}) apart from those of a typical cell and hour, "
        f"over {ranking.forecasts:,} forecasts. A category's importance is the sum of its variables'."
    )
    yield Chart(figure, "The most important variables")
    for title, entries in (("Category", ranking.categories), ("Group", ranking.groups)):
        rows = [[entry["name"], entry["importance"], f"{entry['share']:.1%}"] for entry in entries]
        yield Table([title, "Importance", "Share"], rows)
