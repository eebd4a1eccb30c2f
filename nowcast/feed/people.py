"""Fitting a feed to residents: at night, the people in a place are about those who live there."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from nowcast.arrays import Floats, Ints, Mask
from nowcast.city.file import City
from nowcast.city.publishing import People
from nowcast.city.sites import Sites
from nowcast.errors import NowcastError
from nowcast.frames.calibration import Calibration, load_calibration
from nowcast.frames.derive import Frames
from nowcast.hours import DAY_HOURS
from nowcast.inputs import stored_hours
from nowcast.records.numbers import parse_numbers
from nowcast.records.sites import load_sites
from nowcast.records.tables import column_names, read_table

NIGHT = (2, 3, 4)  # local hours
_FITTED_DAYS = 28
_AREAS_PER_SIDE = 5
_WHOLE = 0.99


@dataclass(frozen=True)
class Fit:
    calibration: Calibration
    night_factor: float  # people per count at night
    cells: int
    nights: int
    # The cells with residents are cut into blocks, and each block is predicted from the others.
    areas: int
    area_error: float  # the absolute error of the blocks' totals, as a share of all residents
    area_r2: float
    cell_r2: float
    notes: list[str]  # on the rows of the residents file that were left out


def fit_people(city: City) -> Fit:
    """Fit on the last four weeks of gated frames, so that the factors hold no hidden count."""
    if city.people.residents is None:
        raise NowcastError(f"{city.name} has no residents file; name one in people.residents.")
    residents, notes = read_residents(city, city.people.residents)
    frames = Frames(city.model_copy(update={"people": People()}))
    hours = stored_hours(frames)[-_FITTED_DAYS * DAY_HOURS :]
    usual, days = _usual_days(frames, hours)
    if not days.any(axis=0).all():
        raise NowcastError("Calibration needs a frame for every hour of the day; ingest a whole day first.")
    night = _mean(usual[:, NIGHT].reshape(-1, city.grid.cells), days[:, NIGHT].reshape(-1, 1))
    fitted = np.isfinite(night) & np.isfinite(residents)
    if not (night[fitted].sum() > 0 and residents[fitted].sum() > 0):
        raise NowcastError(
            f"No cell with residents in {city.people.residents} has counts at night; check both."
        )
    factor = residents[fitted].sum() / night[fitted].sum()
    workday, day_off = (factor / _rhythm(city, usual, night)).tolist()
    held_out = _hold_out(city, fitted, night[fitted], residents[fitted])
    nights = int(days[:, NIGHT[0]].sum())
    return Fit(Calibration(workday, day_off), float(factor), int(fitted.sum()), nights, *held_out, notes)


def is_recalibrated(frames: Frames) -> bool:
    """Whether `calibrate` has changed the factors since `frames` was opened."""
    return load_calibration(frames.city, frames.store.files) != frames.calibration


def read_residents(city: City, path: Path) -> tuple[Floats, list[str]]:
    """Each cell's residents, NaN where the file says nothing, and a note if any rows were left out."""
    by_site = "site" in (name.strip().casefold() for name in column_names(path, ["residents"]))
    numbers = ["residents"] if by_site else ["residents", "lon", "lat"]
    table = pl.concat(read_table(path, [*numbers, *["site"] * by_site], numbers=numbers))
    people, *place = (parse_numbers(table[name]).to_numpy() for name in numbers)
    if not (good := np.isfinite(people) & (people >= 0)).all():
        raise NowcastError(
            f"{path}: row {good.argmin() + 1} has no number of residents; correct or remove it."
        )
    if not (placed := table["site"].is_not_null().to_numpy() if by_site else np.isfinite(sum(place))).all():
        raise NowcastError(
            f"{path}: row {placed.argmin() + 1} has no site or position; correct or remove it."
        )
    if by_site:
        sites = load_sites(city)
        at, places, matrix = _positions(path, table["site"], sites), len(sites), sites.matrix(city.grid)
    else:
        at, places, matrix = city.grid.cell_at(*city.grid.project(*place)), city.grid.cells, None
    totals = np.bincount(at[at >= 0], people[at >= 0], places)
    listed = np.bincount(at[at >= 0], minlength=places) > 0
    if matrix is not None:
        totals, listed = matrix @ totals, matrix @ listed.astype(float) > _WHOLE * matrix.sum(axis=1)
    notes = []
    if (lost := at < 0).any():
        row = int(lost.argmax())
        fault = f"the unknown site {table['site'][row]!r}" if by_site else "a position outside the grid"
        example = f"row {row + 1:,} has {fault}"
        if lost.all():
            raise NowcastError(
                f"No row of {path} is in the city ({example}); check it against the city file."
            )
        notes.append(
            f"Left out {lost.sum():,} of the {len(at):,} rows of {path.name}, "
            f"with {people[lost].sum():,.0f} residents: {example}."
        )
    return np.where(listed, totals, np.nan), notes


def _positions(path: Path, ids: pl.Series, sites: Sites) -> Ints:
    """-1 for an unknown site. One that is only misspelt is refused, as the city would lose its residents."""
    found = sites.positions(ids)
    unknown = ids.filter(found.is_null())
    if len(misspelt := unknown.filter(sites.differ_by_thousands_marks(unknown))):
        raise NowcastError(
            f"{path}: site {misspelt[0]!r} differs from a site's id only by thousands marks; "
            "save both files' ids without them."
        )
    return found.fill_null(-1).to_numpy()


def _usual_days(frames: Frames, hours: range) -> tuple[Floats, Floats]:
    """The mean (day off, hour of day, cells), and the number of frames behind each day type and hour."""
    sums, seen = np.zeros((2, 2, DAY_HOURS, frames.city.grid.cells))
    index = np.array(hours)
    when = zip(frames.calendar.is_day_off(index).astype(int), frames.calendar.hour_of_day(index), strict=True)
    for frame, moment in zip(frames.span(hours), when, strict=True):
        if frame.minutes == 60:
            sums[moment] += np.nan_to_num(frame.values.ravel())
            seen[moment] += np.isfinite(frame.values.ravel())
    return sums / np.where(seen > 0, seen, np.nan), seen.max(axis=-1)


def _mean(values: Floats, weights: Floats) -> Floats:
    total = (weights * np.isfinite(values)).sum(axis=0)
    return np.asarray(np.nansum(values * weights, axis=0) / np.where(total > 0, total, np.nan))


def _rhythm(city: City, usual: Floats, night: Floats) -> Floats:
    """(day off, hour of day): the whole grid's count, against the night's."""
    if city.signalling.kind == "presence":
        return np.ones((2, DAY_HOURS))  # it counts people who are there, whether or not they use a phone
    both = np.isfinite(usual) & np.isfinite(night)
    then, at_night = (np.where(both, counts, 0).sum(axis=-1) for counts in (usual, night))
    rhythm = np.where(then > 0, then, np.nan) / np.where(at_night > 0, at_night, np.nan)
    rhythm = np.where(np.isnan(rhythm), rhythm[::-1], rhythm)  # a type of day not yet seen follows the other
    return np.nan_to_num(rhythm, nan=1)


def _hold_out(city: City, fitted: Mask, night: Floats, residents: Floats) -> tuple[int, float, float, float]:
    row, col = (
        (at - at.min()) * _AREAS_PER_SIDE // (np.ptp(at) + 1)
        for at in np.divmod(np.flatnonzero(fitted), city.grid.cols)
    )
    area = np.unique(row * _AREAS_PER_SIDE + col, return_inverse=True)[1]
    counts, people = (np.asarray(np.bincount(area, one), float) for one in (night, residents))
    others = counts.sum() - counts
    factors = (people.sum() - people) / np.where(others > 0, others, np.nan)
    error = float(abs(factors * counts - people).sum() / people.sum())
    return len(counts), error, _r2(people, factors * counts), _r2(residents, factors[area] * night)


def _r2(truth: Floats, predicted: Floats) -> float:
    return float(1 - ((predicted - truth) ** 2).mean() / truth.var()) if truth.var() else float("nan")
