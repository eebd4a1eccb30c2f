"""From the partitions' counts to stored hours.

The partitions' counts of the open hours are kept in the store, so memory holds none of them,
and a restart needs nothing that Kafka may have deleted.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import polars as pl

from nowcast.city.file import City
from nowcast.city.sites import Sites
from nowcast.errors import NowcastError
from nowcast.frames.counts import KEY, PARTIAL, SPLIT_DEVICES, HourCounts, add, are_equal
from nowcast.frames.frontier import Frontier
from nowcast.frames.store import Store
from nowcast.hours import HOUR_MS, MINUTE_MS, WEEK_HOURS, time_of
from nowcast.logs import log

_FOLDER = "partials"
_KEPT_HOURS = WEEK_HOURS  # how long the others' counts wait for a partition that seals nothing


@dataclass(frozen=True)
class Partial:
    """One partition's counts of one hour, whole. In `table`, `site` is the id."""

    partition: int
    hour: int
    offset: int  # everything in the partition before this offset is included
    table: pl.DataFrame
    sample: list[str]

    @property
    def rows(self) -> int:
        return int(self.table["rows"].sum())


@dataclass(frozen=True)
class Assembled:
    counts: HourCounts
    sites: Sites
    completeness: float
    split_devices: int  # of those in the sample


class Assembly:
    def __init__(self, city: City, store: Store, sites: Sites) -> None:
        self._city, self._store = city, store
        self._tables = [sites]  # the site tables that open hours may refer to, the newest last
        self.frontier = Frontier(city)
        self._partitions: dict[int, set[int]] = defaultdict(set)
        for name in store.files.names(_FOLDER):
            hour, partition = map(int, name.removesuffix(".parquet").split("-"))
            self._partitions[hour].add(partition)
        self._changed = set(self._partitions)
        self._looked_at: dict[int, tuple[int, float]] = {}  # the minutes and completeness at that time

    def use(self, sites: Sites) -> None:
        self._tables = [*self._tables[-3:], sites]

    def take(self, partial: Partial) -> None:
        old = self._read(partial.hour, partial.partition)
        if old and partial.offset < old.offset and partial.rows <= old.rows:
            return  # from a former owner of the partition
        if not (old or partial.rows):
            return  # an hour that held only a stray
        details = {"offset": partial.offset, "sample": partial.sample}
        self._store.files.write_table(_name(partial.hour, partial.partition), partial.table, details, "lz4")
        self._partitions[partial.hour].add(partial.partition)
        self._changed.add(partial.hour)

    def due(self) -> list[int]:
        """The hours that have closed, changed since they closed, or run on by a slot."""
        return [hour for hour in sorted(self._partitions) if self._is_due(hour)]

    def assemble(self, hour: int) -> Assembled | None:
        """What to store for `hour`, or None if it stays as it is. The caller holds the store's lock."""
        minutes, completeness = self._looked_at[hour] = self._standing(hour)
        stored = self._store.counts.read(hour)
        if stored and stored.minutes > minutes:
            return None
        self._changed.discard(hour)
        partials = [one for number in sorted(self._partitions[hour]) if (one := self._read(hour, number))]
        sources = {str(one.partition): one.rows for one in partials if one.rows}
        if stored and any(sources.get(source, 0) < rows for source, rows in stored.sources.items()):
            return self._leave(stored, minutes)
        if not sources:
            return None
        sites, table = self._add(hour, partials)
        table = table.filter(pl.col("minute") <= minutes).with_columns(from_file=pl.lit(False))
        split = sum(seen > 1 for seen in Counter(name for one in partials for name in one.sample).values())
        flags = (*([PARTIAL] if completeness < 1 else []), *([SPLIT_DEVICES] if split else []))
        counts = HourCounts(hour, table, sites.version, 0, minutes, flags, sources)
        new = Assembled(counts, sites, completeness, split)
        return self._revise(stored, new) if stored else new

    def forget(self) -> None:
        """Delete the partitions' counts of the hours that can change no more."""
        now = self.frontier.time_ms // HOUR_MS
        sealed = min(now, max(self.frontier.first_open, now - _KEPT_HOURS))
        for hour in [hour for hour in self._partitions if hour < sealed and not self._is_due(hour)]:
            for partition in self._partitions.pop(hour):
                self._store.files.delete(_name(hour, partition))
            self._looked_at.pop(hour, None)

    def _standing(self, hour: int) -> tuple[int, float]:
        step = self._city.signalling.slot_minutes
        minutes = min(60, (self.frontier.time_ms - hour * HOUR_MS) // MINUTE_MS // step * step)
        return minutes, self.frontier.completeness(hour * HOUR_MS + minutes * MINUTE_MS)

    def _is_due(self, hour: int) -> bool:
        if hour * HOUR_MS >= self.frontier.time_ms:
            return False
        minutes, completeness = self._standing(hour)
        before = self._looked_at.get(hour, (0, 1))
        if minutes == 60:
            return hour in self._changed or (minutes, completeness) != before
        return minutes > before[0] or (self.frontier.has_ended and hour in self._changed)

    def _add(self, hour: int, partials: list[Partial]) -> tuple[Sites, pl.DataFrame]:
        table, sites = pl.concat(one.table for one in partials), self._tables[-1]
        positions = sites.positions(table["site"])
        if positions.has_nulls():  # a site has left the table since it was counted
            stored = [self._store.counts.read(one) for one in (hour, hour - 1)]
            tables = [self._store.counts.sites(one.sites_version) for one in stored if one]
            for earlier in [*reversed(self._tables), *tables]:
                sites = sites.including(table["site"], earlier)
            positions = sites.positions(table["site"])
        if positions.has_nulls():
            log.error(
                "Counts are left out: an aggregator knows a site that the assembler's table lacks. "
                "Give all services the same site table.",
                site=table["site"].filter(positions.is_null())[0],
            )
        return sites, add([table.with_columns(site=positions).drop_nulls()])

    def _leave(self, stored: HourCounts, minutes: int) -> Assembled | None:
        """Part of what the stored hour was made of has gone, so the rest must not replace it."""
        if minutes < 60 or stored.minutes == 60:
            return None
        log.error("An hour is closed as it stood: its records have left Kafka.", hour=time_of(stored.hour))
        counts = replace(stored, minutes=60, flags=(PARTIAL,))
        return Assembled(counts, self._store.counts.sites(stored.sites_version), 0, 0)

    def _revise(self, stored: HourCounts, new: Assembled) -> Assembled | None:
        """What came from files stands, and the stream fills in the rest."""
        try:
            sites, old, table = self._store.counts.on_one_table(stored, new.counts.table, new.sites)
        except NowcastError as error:
            log.error(str(error))
            return None
        from_file = old.filter("from_file")
        if self._city.signalling.kind == "events":  # a slot's snapshot is whole or nothing
            merged = pl.concat([from_file, table.join(from_file, on="minute", how="anti")]).sort(KEY)
        else:
            merged = pl.concat([from_file, table, old]).unique(KEY, keep="first").sort(KEY)
        same = are_equal(old, merged)
        flags = stored.flags if same and len(from_file) == len(old) else new.counts.flags
        same = same and (stored.minutes, stored.flags) == (new.counts.minutes, flags)
        if same and stored.sources == new.counts.sources:
            return None
        revision = stored.revision + (stored.minutes == 60 and not same)
        counts = replace(
            new.counts, table=merged, sites_version=sites.version, revision=revision, flags=flags
        )
        return replace(new, counts=counts, sites=sites)

    def _read(self, hour: int, partition: int) -> Partial | None:
        known = partition in self._partitions.get(hour, ())
        stored = self._store.files.read_table(_name(hour, partition)) if known else None
        return stored and Partial(partition, hour, table=stored[0], **stored[1])


def _name(hour: int, partition: int) -> str:
    return f"{_FOLDER}/{hour}-{partition}.parquet"
