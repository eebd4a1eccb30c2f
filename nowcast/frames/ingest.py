"""Files into the store, with no broker."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from nowcast.city.file import City
from nowcast.city.sites import Sites
from nowcast.errors import NowcastError
from nowcast.frames.counts import KEY, PARTIAL, HourCounts, are_equal, disagreements
from nowcast.frames.spool import RecordSpool, Spool
from nowcast.frames.store import Store
from nowcast.frames.tallies import new_tally, without_ids
from nowcast.hours import time_of
from nowcast.memory import reuse_large_buffers
from nowcast.parallel import in_parallel
from nowcast.progress import Report, unreported
from nowcast.records.rejections import Reason, Rejected
from nowcast.records.signalling import read_signalling
from nowcast.records.sites import load_sites
from nowcast.records.weather import read_weather

_WORTH_A_THREAD_ROWS = 20_000  # in an hour; with fewer, threads only wait for the interpreter


@dataclass
class Loaded:
    """What an `ingest` or a `replay` took in."""

    rows: int = 0
    hours: int = 0
    weather_rows: int = 0
    rejected: Rejected = field(default_factory=Rejected)
    notes: list[str] = field(default_factory=list)

    def note_open_end(self, hour: int, minute: int) -> None:
        self.notes.append(f"The files end at {time_of(hour, minute).isoformat()}, so that hour stays open.")


def read_files(
    city: City,
    sites: Sites,
    paths: Sequence[Path],
    weather: Sequence[Path],
    spool: RecordSpool,
    keep_ids: bool,
    report: Report,
) -> tuple[Loaded, list[pl.DataFrame]]:
    """Put the good signalling records in `spool`, and return the good weather records."""
    loaded, now_ms = Loaded(), int(time.time() * 1000)
    reuse_large_buffers()
    report("Reading rows", 0, None)
    weather_tables = [read_weather(path, city.timezone, loaded.rejected, now_ms) for path in weather]
    loaded.weather_rows = sum(map(len, weather_tables))
    for records in read_signalling(paths, city, sites, loaded.rejected, now_ms):
        spool.add(records if keep_ids else without_ids(records))
        loaded.rows += len(records)
        report("Reading rows", loaded.rows, None)
    for hour, rows in spool.drop_strays().items():
        loaded.rows -= rows
        loaded.rejected[Reason.STRAY] += rows
        loaded.rejected.examples[Reason.STRAY] = f"the hour from {time_of(hour).isoformat()}"
    if sites.misplaced:
        loaded.notes.append(
            "Masts left out, as they have no position, or are at (0, 0) or far from the grid: "
            f"{len(sites.misplaced):,}, such as site {sites.misplaced[0]}. Check their lon and lat."
        )
    return loaded, weather_tables


def ingest(
    city: City,
    paths: Sequence[Path],
    weather: Sequence[Path] = (),
    replace: bool = False,
    report: Report = unreported,
) -> Loaded:
    """The files add together. Nothing is written unless all of them can be read.

    Each hour is stored whole or not at all, so the same call completes one that was interrupted.
    """
    sites, store = load_sites(city), Store(city)
    with RecordSpool(city.folder) as spool:
        loaded, weather_tables = read_files(city, sites, paths, weather, spool, keep_ids=False, report=report)
        writer = _Writer(city, store, sites, spool, replace)
        loaded.hours = writer.write(report)
        if writer.end_minute < 60:
            loaded.note_open_end(spool.hours[-1], writer.end_minute)
    with store.lock:
        for records in weather_tables:
            store.weather.write(records)
    return loaded


def store_records(
    city: City, sites: Sites, batches: Iterable[pl.DataFrame], replace: bool = False
) -> tuple[int, int]:
    """Count good records, in any order, into the store. Returns the rows read and the hours changed."""
    rows = 0
    with RecordSpool(city.folder) as spool:
        for records in batches:
            spool.add(without_ids(records))
            rows += len(records)
        return rows, _Writer(city, Store(city), sites, spool, replace).write(unreported)


class _Writer:
    def __init__(self, city: City, store: Store, sites: Sites, spool: RecordSpool, may_replace: bool) -> None:
        self._city, self._store, self._sites, self._spool = city, store, sites, spool
        self._may_replace = may_replace
        self.end_minute = self._find_end() if spool.hours else 60

    def write(self, report: Report) -> int:
        """Every hour is checked against the store before any is written. Returns the hours changed."""
        changed: dict[str, list[HourCounts]] = defaultdict(list)  # by site table
        tables, hours, no_table = {}, self._spool.hours, pl.DataFrame()
        with self._store.lock, Spool(self._city.folder) as staged:
            for done, counted in enumerate(self._count_all(hours), 1):
                new, sites = self._with_stored(counted)
                if new:
                    staged.put(new.hour, new.table)
                    changed[sites.version].append(replace(new, table=no_table))
                    tables[sites.version] = sites
                report("Counting hours", done, len(hours))
            total, written = sum(map(len, changed.values())), itertools.count(1)

            def unstage(new: HourCounts) -> HourCounts:
                report("Storing hours", next(written), total)
                return replace(new, table=next(staged.tables(new.hour)))

            for version, news in changed.items():
                self._store.counts.write(map(unstage, news), tables[version])
        return total

    def _with_stored(self, new: HourCounts) -> tuple[HourCounts | None, Sites]:
        """What to store, if anything, and its site table."""
        stored = self._store.counts.read(new.hour)
        if stored is None:
            return new, self._sites
        sites, old, table = self._store.counts.on_one_table(stored, new.table, self._sites)
        return self._revise(replace(stored, table=old), replace(new, table=table), sites), sites

    def _count_all(self, hours: list[int]) -> Iterator[HourCounts]:
        rows = sum(minutes.sum() for minutes in self._spool.rows_by_minute.values())
        # An hour of events holds every device in memory, so those are counted one at a time.
        is_threaded = self._city.signalling.kind != "events" and rows > _WORTH_A_THREAD_ROWS * len(hours)
        return (in_parallel if is_threaded else map)(partial(self._count, hours=hours), hours)

    def _count(self, hour: int, hours: list[int]) -> HourCounts:
        tally = new_tally(self._city.signalling, len(self._sites))
        for records in self._spool.tables(hour):
            tally.add(records)
        step = self._city.signalling.slot_minutes
        end = self.end_minute if hour == hours[-1] else 60
        minutes = end // step * step
        table = tally.table() if end == 60 else tally.table().filter(pl.col("minute") < end)
        table = table.hstack([(table["minute"] < minutes).alias("from_file")])
        flags = (PARTIAL,) if hour == hours[0] and self._spool.begins_mid_hour() else ()
        return HourCounts(hour, table, self._sites.version, minutes=minutes, flags=flags)

    def _find_end(self) -> int:
        before = self._store.counts.read(self._spool.hours[-1] - 1)
        if before is None:
            return self._spool.end_minute()
        rows = np.bincount(before.table["minute"].to_numpy(), before.table["rows"].to_numpy(), 60)
        return self._spool.end_minute(rows.astype(np.int64))

    def _revise(self, old: HourCounts, new: HourCounts, sites: Sites) -> HourCounts | None:
        """The hour with the new counts in it, or None if the store already holds all of them."""
        if old.minutes >= new.minutes and old.table.equals(new.table):  # as when a file is loaded again
            return None
        if self._city.signalling.kind == "events":
            # The stored counts name no devices, so nothing can be added to them.
            settled = pl.col("minute") < old.minutes
            merged, minutes = new.table, new.minutes
            both = pl.concat([old.table.filter(settled), new.table.filter(settled)])
            clashes = both.filter(~pl.struct(*KEY, "total", "rows").is_duplicated())
        else:
            merged = pl.concat([old.table.join(new.table, on=KEY, how="anti"), new.table]).sort(KEY)
            minutes, clashes = max(old.minutes, new.minutes), disagreements(old.table, new.table)
        if len(clashes) and not self._may_replace:
            clash = clashes.row(0, named=True)
            raise NowcastError(
                f"Site {sites.ids[clash['site']]} at {time_of(new.hour, clash['minute']).isoformat()} "
                "is already stored with another value. Nothing was written; to store a revision, "
                "name all the files of that hour and use --replace."
            )
        if old.minutes >= minutes and are_equal(old.table, merged):
            return None
        flags = new.flags if old.minutes == 60 and PARTIAL in old.flags else ()
        revision = old.revision + (old.minutes == 60)
        return HourCounts(new.hour, merged, sites.version, revision, minutes, flags, old.sources)
