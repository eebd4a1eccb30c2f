"""Files into the store, with no broker."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from nowcast.city.file import City
from nowcast.city.sites import Sites, load_sites
from nowcast.errors import NowcastError
from nowcast.frames.counts import KEY, HourCounts, add, are_equal, count, disagreements
from nowcast.frames.store import Store
from nowcast.hours import time_of
from nowcast.records.signalling import read_signalling
from nowcast.records.weather import read_weather


@dataclass
class Loaded:
    """What an `ingest` or a `replay` took in."""

    rows: int = 0
    hours: int = 0
    weather_rows: int = 0
    rejected: Counter[str] = field(default_factory=Counter)


def ingest(city: City, paths: Sequence[Path], weather: Sequence[Path] = (), replace: bool = False) -> Loaded:
    """The files add together. Nothing is written unless all of them can be read."""
    loaded, sites, store = Loaded(), load_sites(city), Store(city)
    reports = [read_weather(path, city.timezone, loaded.rejected) for path in weather]
    batches = (batch for path in paths for batch in read_signalling(path, city, sites, loaded.rejected))
    loaded.rows, loaded.hours = store_records(city, sites, batches, replace)
    for records in reports:
        with store.lock:
            store.weather.write(records)
        loaded.weather_rows += len(records)
    return loaded


def store_records(
    city: City, sites: Sites, batches: Iterable[pl.DataFrame], replace: bool = False
) -> tuple[int, int]:
    """Count good records, in any order, into the store. Returns the rows read and the hours changed."""
    rows, parts = 0, defaultdict(list)
    for records in batches:
        rows += len(records)
        for hour, table in count(records, city.signalling.slot_minutes).items():
            parts[hour].append(table)
    store = Store(city)
    with store.lock:
        revised = [_revise(store, sites, hour, add(parts.pop(hour)), replace) for hour in sorted(parts)]
        changed = [counts for counts in revised if counts]
        store.counts.write(changed, sites)
    return rows, len(changed)


def _revise(store: Store, sites: Sites, hour: int, table: pl.DataFrame, replace: bool) -> HourCounts | None:
    """The hour's next revision, or None if the store already holds all of `table`."""
    stored = store.counts.read(hour)
    if stored is None:
        return HourCounts(hour, table, sites.version)
    ids = store.counts.sites(stored.sites_version).ids.gather(stored.table["site"])
    old = stored.table.with_columns(site=sites.positions(ids))
    if old["site"].has_nulls():
        raise NowcastError(
            f"{time_of(hour).isoformat()} is stored with sites that the site table no longer has; "
            "ingest that hour with the earlier table."
        )
    clashes = disagreements(old, table)
    if len(clashes) and not replace:
        clash = clashes.row(0, named=True)
        raise NowcastError(
            f"Site {sites.ids[clash['site']]} at {time_of(hour, clash['minute']).isoformat()} "
            "is already stored with another value. Nothing was written; use --replace to store a revision."
        )
    merged = pl.concat([old.join(table, on=KEY, how="anti"), table]).sort(KEY)
    if are_equal(old, merged) and stored.minutes == 60:
        return None
    return HourCounts(hour, merged, sites.version, stored.revision + 1)
