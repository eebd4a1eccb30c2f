"""The picture that goes with each version."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from nowcast.hours import WEEK_HOURS
from nowcast.models.history import History
from nowcast.models.model import Model
from nowcast.models.protocol import MAX_HORIZON


def plot_fit(model: Model, history: History, unit: str, path: Path) -> None:
    """Its error beside the baselines', and the day that it expects after the last week of its data."""
    card = model.card
    figure = Figure(figsize=(11, 3.4))
    figure.subplots_adjust(0.09, 0.15, 0.98, 0.9)
    errors, totals = figure.subplots(1, 2, width_ratios=[1, 2])
    names = {"mae": card.name, "seasonal_mae": "seasonal", "persistence_mae": "persistence"}
    bars = errors.barh(
        range(3), [card.validation.get(key, np.nan) for key in names], color=["C0", "C7", "C7"]
    )
    errors.bar_label(bars, fmt="%.4g", label_type="center", color="white")
    errors.set_yticks(range(3), list(names.values()))
    errors.set(title=f"Next-hour MAE, {card.validation_hours} validation hours", xlabel=unit)

    week = history.last(WEEK_HOURS).values
    observed = np.where(np.isfinite(week).any(axis=(1, 2)), np.nansum(week, axis=(1, 2)), np.nan)
    expected = np.nansum(model.issuer().issue(history, MAX_HORIZON).value, axis=(1, 2))
    totals.plot(range(-len(week), 0), observed, "C7", label="observed")
    totals.plot(range(MAX_HORIZON), expected, "C0", label="forecast")
    totals.set(title=f"The city's total ({unit})", xlabel="hours after the end of the training data")
    totals.legend(loc="upper left")
    figure.savefig(path, dpi=90)
