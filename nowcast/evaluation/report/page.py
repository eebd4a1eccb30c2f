"""Putting the report together."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from zoneinfo import ZoneInfo

import jinja2
import matplotlib
import numpy as np

from nowcast.errors import NowcastError
from nowcast.evaluation.backtest import Backtest, backtests
from nowcast.evaluation.report import forecasts, people
from nowcast.evaluation.report.blocks import STYLE, Blocks, NoData
from nowcast.frames.derive import Frames
from nowcast.hours import time_of
from nowcast.inputs import hidden_cells, load_history
from nowcast.models.model import Model


def report(
    frames: Frames, hours: range, names: Sequence[str], test_hours: int, champion: Callable[[], Model | None]
) -> str:
    """The page, on those stored `hours`."""
    city, history = frames.city, load_history(frames, hours)
    hidden = hidden_cells(frames, hours)
    published = replace(history, values=np.where(hidden, np.nan, history.values))
    crowd = people.People(published, frames.unit, city.grid.cell_size_m)

    @cache
    def results() -> list[Backtest]:
        return list(backtests(names, history, test_hours, hidden))

    def after_backtests(section: Callable[[list[Backtest]], Blocks]) -> Blocks:
        yield from section(results())

    with matplotlib.rc_context(STYLE):
        sections = {
            "Model comparison": after_backtests(forecasts.comparison),
            "Error maps": after_backtests(forecasts.error_maps),
            "Error by hour": after_backtests(forecasts.error_by_hour),
            "GAN convergence": forecasts.gan_convergence(published),
            "SHAP rankings": forecasts.shap_rankings(frames, champion),
            "Autocorrelation": people.autocorrelation(crowd),
            "Daily profiles by land use": people.daily_profiles(crowd),
            "Similarity between days": people.similar_days(crowd),
            "Population and weather": people.weather(crowd),
            "Dense and sparse building": people.building_density(crowd),
        }
        start, end = (time_of(hour).astimezone(ZoneInfo(city.timezone)) for hour in (hours.start, hours.stop))
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
        )
        pages.filters["cell"] = _cell
        return pages.get_template("page.html").render(
            city=city.name,
            span=f"{start:%d %B %Y, %H:%M} to {end:%d %B %Y, %H:%M} ({city.timezone})",
            unit=frames.unit,
            simulated=city.simulated,
            sections={title: _or_why_not(blocks) for title, blocks in sections.items()},
        )


def _or_why_not(blocks: Blocks) -> list[object]:
    try:
        return list(blocks)
    except (NoData, NowcastError) as reason:
        return [reason]


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
