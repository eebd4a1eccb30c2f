"""The report's sections on the frames themselves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from nowcast.arrays import Floats, Ints, Mask
from nowcast.city.weather import QUANTITIES
from nowcast.evaluation.report.blocks import BLUE, ORANGE, Blocks, Chart, NoData, Table, label, panels
from nowcast.hours import DAY_HOURS, WEEK_HOURS
from nowcast.models.history import History

_MAIN_USE_SHARE = 0.7
_MAX_USES, _MAX_DAYS, _MAX_CELLS, _MAX_CELLS_APART = 12, 14, 1_000, 10
_NO_LAND_USE = "Add land use with `nowcast context`."


@dataclass(frozen=True)
class People:
    """Frames as they are published: hidden cells are NaN."""

    history: History
    unit: str
    cell_size_m: float

    @property
    def hours(self) -> Ints:
        return np.arange(self.history.start, self.history.end)

    @property
    def series(self) -> pd.DataFrame:
        """(hours, cells), whose means pass over what is missing."""
        series = pd.DataFrame(self.history.values.reshape(len(self.history), -1))
        if series.isna().all(axis=None):
            raise NoData("Every cell is hidden or missing in these hours.")
        return series

    def land_uses(self) -> dict[str, Mask]:
        """The published cells that mostly have one use, the commonest use first."""
        seen = self.series.notna().any().to_numpy()
        uses = {
            label(name): (area.ravel() > _MAIN_USE_SHARE * self.cell_size_m**2) & seen
            for name, area in self.history.layers.items()
            if name.startswith("landuse_")
        }
        commonest = sorted(uses, key=lambda use: -uses[use].sum())[:_MAX_USES]
        return {use: uses[use] for use in commonest if uses[use].any()}


def _correlation(one: Floats, other: Floats) -> float:
    """Of deviations from a mean, where both are known."""
    both = np.isfinite(one * other)
    scale = np.linalg.norm(one[both]) * np.linalg.norm(other[both])
    return float(one[both] @ other[both] / scale) if scale else np.nan


def autocorrelation(people: People) -> Blocks:
    series = people.series
    if series.notna().any(axis=1).sum() < DAY_HOURS:
        raise NoData("This needs a day of frames.")
    sample = series.dropna(axis=1, how="all")
    sample = sample.iloc[:, :: -(-sample.shape[1] // _MAX_CELLS)]
    in_time = ((sample - sample.mean()) / sample.std()).to_numpy()
    lags = np.arange(1, min(WEEK_HOURS + DAY_HOURS, len(series) * 2 // 3) + 1)
    by_lag = [_correlation(in_time[lag:], in_time[:-lag]) for lag in lags]
    grid = (series.mean() - series.mean().mean()).to_numpy().reshape(people.history.shape)
    steps = np.arange(1, min(_MAX_CELLS_APART + 1, max(grid.shape)))
    by_step = [
        _correlation(np.append(grid[step:], grid[:, step:]), np.append(grid[:-step], grid[:, :-step]))
        for step in steps
    ]
    figure, (time, space) = panels(2, 2)
    space.set_visible(np.isfinite(by_step).any())  # it takes two cells that are shown and differ
    time.plot(lags, by_lag, color=BLUE)
    time.set(title="In time", xlabel="hours apart", ylabel="correlation", xticks=lags[11::12])
    space.plot(steps * people.cell_size_m, by_step, "o-", color=BLUE)
    space.set(title="In space", xlabel="metres apart")
    for axes in (time, space):
        axes.axhline(0, color="grey", linewidth=0.5)
    yield "How a cell resembles itself some hours earlier, and how its mean resembles that of cells nearby."
    yield Chart(figure, "Correlation by lag and by distance")


def daily_profiles(people: People) -> Blocks:
    uses, calendar = people.land_uses(), people.history.calendar
    if not uses:
        raise NoData(f"No cell is known to be over {_MAIN_USE_SHARE:.0%} one land use. {_NO_LAND_USE}")
    days = np.where(calendar.is_day_off(people.hours), "days off", "working days")
    figure, all_axes = panels(len(uses), min(max(len(uses), 2), 4), 2.4)
    for axes, (use, cells) in zip(all_axes, uses.items(), strict=True):
        means = people.series.loc[:, cells].mean(axis=1)
        for kind, profile in (
            means.groupby([calendar.hour_of_day(people.hours), days]).mean().unstack().items()
        ):
            axes.plot(profile, label=kind, color=ORANGE if kind == "days off" else BLUE)
        axes.set(title=f"{use[:28]} ({cells.sum():,})", xticks=range(0, 25, 6), xlabel="local hour", ylim=0)
    all_axes[0].set_ylabel(f"{people.unit} per cell")
    all_axes[0].legend()
    yield f"The mean day of the cells that are over {_MAIN_USE_SHARE:.0%} one use, counted in brackets."
    yield Chart(figure, "Daily profiles by land use, on working days and days off")


def similar_days(people: People) -> Blocks:
    local = pd.to_datetime(people.hours, unit="h", utc=True).tz_convert(people.history.calendar.timezone)
    hourly = people.series.groupby([local.date, local.hour]).mean().dropna(how="all")
    hours_seen = hourly.groupby(level=0).size()
    dates = hours_seen.index[hours_seen > DAY_HOURS / 2][-_MAX_DAYS:]
    if len(dates) < 2:
        raise NoData("This needs two days of frames.")
    days = hourly.reindex(pd.MultiIndex.from_product([dates, range(DAY_HOURS)])).to_numpy()
    days = days.reshape(len(dates), DAY_HOURS, -1)
    groups = {"all cells": np.ones(days.shape[2], bool), **dict(list(people.land_uses().items())[:3])}
    names = [f"{date:%a %d %b}" for date in dates]
    figure, all_axes = panels(len(groups), 2, 4)
    for axes, (name, cells) in zip(all_axes, groups.items(), strict=True):
        chosen = days[:, :, cells].reshape(len(dates), -1)
        figure.colorbar(axes.imshow([[_correlation(one, other) for other in chosen] for one in chosen]))
        axes.set_title(name[:40])
        axes.set_xticks(range(len(names)), names, rotation=90)
        axes.set_yticks(range(len(names)), names)
    yield "The cosine similarity of two days, over every hour and cell that both have."
    yield Chart(figure, "Cosine similarity between days")


def weather(people: People) -> Blocks:
    observed = pd.DataFrame(people.history.weather, columns=list(QUANTITIES))
    level, calendar = people.series.mean(axis=1), people.history.calendar
    observed = observed[level.notna()]
    observed = observed.loc[:, (observed.nunique() > 1) & (observed.count() >= DAY_HOURS)]
    if observed.empty:
        raise NoData("This needs a day of weather; add it with `nowcast ingest --weather FILE`.")
    usual = level.groupby([calendar.hour_of_day(people.hours), calendar.is_day_off(people.hours)])
    departure = (100 * (level / usual.transform("mean") - 1))[usual.transform("count") > 1]
    figure, all_axes = panels(observed.shape[1], 4, 2.4)
    rows = []
    for axes, (name, quantity) in zip(all_axes, observed.items(), strict=True):
        axes.scatter(quantity, level[quantity.index], s=6, color=BLUE, alpha=0.5, linewidths=0)
        axes.set_xlabel(name)
        correlations = pd.concat([quantity, level, departure], axis=1).corr("spearman").iloc[0, 1:]
        if name != "wind_direction_deg":  # a circle has no order to rank by
            rows.append([name, quantity.count(), *correlations])
    all_axes[0].set_ylabel(f"{people.unit} per cell")
    yield (
        "A dot is an hour. Weather and people both follow the clock, so the last column first takes out the "
        "usual for that hour and type of day. Correlations are Spearman's."
    )
    yield Chart(figure, "The city's mean against each weather quantity")
    yield Table(["Quantity", "Hours", "With the level", "With the departure from the usual"], rows)


def building_density(people: People) -> Blocks:
    if "building_coverage" not in people.history.layers:
        raise NoData("There are no buildings in the layers; add them with `nowcast context`.")
    series = people.series.dropna(axis=1, how="all")
    coverage = people.history.layers["building_coverage"].ravel()[series.columns]
    low, high = np.quantile(coverage, [0.25, 0.75])
    sparse, dense = coverage <= low, (coverage >= high) & (coverage > low)
    if not dense.any():
        raise NoData("All cells are built on alike.")
    temperature = pd.Series(people.history.weather[:, list(QUANTITIES).index("temperature_c")])
    bands = {"all hours": series.mean()}
    for floor, hours in series.groupby(temperature // 5 * 5):
        bands[f"{floor:.0f} to {floor + 5:.0f} °C"] = hours.mean()
    pairs = {name: (means[sparse].dropna(), means[dense].dropna()) for name, means in bands.items()}
    pairs = {name: pair for name, pair in pairs.items() if all(map(len, pair))}
    figure, (axes,) = panels(1, 1)
    for side, (name, colour) in enumerate((("sparse", ORANGE), ("dense", BLUE))):
        axes.boxplot(
            [pair[side] for pair in pairs.values()],
            positions=np.arange(len(pairs)) + 0.3 * side - 0.15,
            widths=0.25,
            patch_artist=True,
            boxprops={"facecolor": colour},
            medianprops={"color": "white"},
            showfliers=False,
            label=name,
        )
    axes.set(xticks=range(len(pairs)), xticklabels=list(pairs), ylabel=f"{people.unit} per cell")
    figure.legend(loc="outside right upper")
    yield (
        f"Buildings cover up to {low:.1%} of the {sparse.sum():,} sparse cells, and at least "
        f"{coverage[dense].min():.1%} of the {dense.sum():,} dense ones: the outer quartiles. The two-sided "
        "Mann-Whitney test takes one mean per cell. Nearby cells are alike, so p is on the small side."
    )
    yield Chart(figure, "Sparsely and densely built cells, by temperature")
    rows = [
        [name, few.median(), many.median(), *stats.mannwhitneyu(many, few)]
        for name, (few, many) in pairs.items()
    ]
    yield Table(["Hours", "Sparse median", "Dense median", "U", "p"], rows)
