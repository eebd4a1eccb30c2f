"""`ingest` of large files, timed as whole commands."""

import os
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet

from benchmarks.cost import command
from benchmarks.figure import Figure, at_least, at_most
from benchmarks.streams.harness import SCALE, sightings, stored, write_masts
from nowcast.hours import HOUR_MS
from tests.support.cities import MONDAY, write_city
from tests.support.processes import NOWCAST

TELECOM_ITALIA = 'kind = "activity"\nformat = "telecom-italia"\nslot_minutes = 10'
PANDAS = """
import numpy, pandas
rows = pandas.read_csv("day.txt", sep="\\t", header=None)
sums = rows.groupby([1, 0])[[3, 4, 5, 6, 7]].sum().sum(axis=1)
numpy.save("sums.npy", sums.to_numpy())
"""


def speed():
    _write_day("day.txt")
    ours, theirs = [], []
    for attempt in range(3):
        city = write_city(TELECOM_ITALIA, name=f"day-{attempt}", rows=100, cols=100)
        ours.append(command(NOWCAST, "ingest", "day.txt"))
        theirs.append(command(sys.executable, "-c", PANDAS))
    sums = np.load("sums.npy").reshape(24, 6, -1).sum(axis=1)
    np.testing.assert_allclose(stored(city, 24)[:, : sums.shape[1]], sums, rtol=1e-9)
    ours, theirs = (sorted(costs, key=lambda cost: cost.seconds)[1] for costs in (ours, theirs))
    yield Figure("a Telecom Italia day: pandas", theirs.seconds, "s")
    yield Figure("a Telecom Italia day: ingest", ours.seconds, "s")
    yield at_least("a Telecom Italia day: against pandas", theirs.seconds / ours.seconds, "x", 2)
    yield Figure("a Telecom Italia day: peak memory of pandas", theirs.peak_gb, "GB")
    yield Figure("a Telecom Italia day: peak memory of ingest", ours.peak_gb, "GB")


def memory():
    random, devices, masts = np.random.default_rng(0), int(10_000_000 * SCALE), int(50_000 * SCALE)
    signalling = write_masts(masts, random)
    for hour in range(3):
        table = pl.concat(sightings(hour, devices, devices, masts, random)).to_arrow()
        pyarrow.parquet.write_table(table, f"events-{hour}.parquet", use_dictionary=False)
    for hours in (1, 3):
        city = write_city(signalling, name=f"events-{hours}", rows=200, cols=200)
        cost = command(NOWCAST, "ingest", *(f"events-{hour}.parquet" for hour in range(hours)))
        assert (stored(city, hours).sum(axis=1) == devices).all()
        yield at_most(f"ingest of {hours} h of 10 million devices: peak memory", cost.peak_gb, "GB", 2)
    yield Figure("ingest of device events", hours * devices / cost.seconds, "rows/s")


def _write_day(path):
    """The published layout and size: by cell and time, a row per country, with most foreign fields blank."""
    random, cells = np.random.default_rng(0), int(10_000 * SCALE)
    countries = random.integers(1, 7, cells * 144)
    slot = np.repeat(np.arange(cells * 144), countries)
    is_home = np.diff(slot, prepend=-1) > 0
    values = {
        str(column): np.where(
            is_home | (random.random(len(slot)) < 0.3), random.gamma(1, 2, len(slot)), np.nan
        )
        for column in range(5)
    }
    all_blank = np.isnan(list(values.values())).all(axis=0)
    values["0"][all_blank] = random.gamma(1, 2, all_blank.sum())
    rows = {
        "cell": slot // 144 + 1,
        "time": MONDAY * HOUR_MS + slot % 144 * 600_000,
        "country": np.where(is_home, 39, 49),
    }
    pl.DataFrame({**rows, **values}, nan_to_null=True).write_csv(path, separator="\t", include_header=False)
    with Path(path).open("rb") as file:
        os.fsync(file.fileno())  # so that writing it out does not fall into the timing
