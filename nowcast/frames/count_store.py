"""Site counts in the store: a file per hour, and the site tables that they refer to."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
import polars as pl

from nowcast.arrays import Ints
from nowcast.city.feeds import Masts
from nowcast.city.grid import Grid
from nowcast.city.sites import Sites
from nowcast.errors import NowcastError
from nowcast.frames.counts import HourCounts
from nowcast.frames.files import Files
from nowcast.hours import DAY_HOURS, HOUR_MS, MINUTE_MS, hour_of, time_of
from nowcast.parallel import in_parallel

_FIRST_REPORTS = "first_reports.parquet"
_DETAILS = ("sites_version", "revision", "minutes", "flags", "sources")
_COLUMNS = ["minute", "site", "total", "rows", "from_file"]
_STAMP = pl.Datetime("ms", "UTC")
_NEVER = 2**62


class CountStore:
    def __init__(self, files: Files, masts: Masts) -> None:
        self._files, self._masts = files, masts
        self._sites: dict[str, Sites] = {}
        self._report_hours = lru_cache(1)(lambda _stamp: np.sort(self._first_reports()["hour"].to_numpy()))

    def read(self, hour: int) -> HourCounts | None:
        stored = self._files.read_table(_name(hour), ["minute", "position", "total", "rows", "from_file"])
        if stored is None:
            return None
        table, details = stored
        details["flags"] = tuple(details["flags"])
        table.columns = _COLUMNS
        return HourCounts(hour, table, **details)

    def write(self, hours: Iterable[HourCounts], sites: Sites) -> None:
        """The caller holds the store's lock. What the counts refer to is written before them."""
        if f"{sites.version}.parquet" not in self._files.names("sites"):
            self._files.write_table(f"sites/{sites.version}.parquet", sites.table, sites.grid.model_dump())
        first_reports = self.first_reports(sites).copy()
        noted = (self._note_first_reports(counts, sites, first_reports) for counts in hours)
        for _ in in_parallel(lambda counts: self._write_hour(counts, sites), noted):
            pass

    def _write_hour(self, counts: HourCounts, sites: Sites) -> None:
        minute, position, total, rows, from_file = (counts.table.get_column(name) for name in _COLUMNS)
        start_ms = counts.hour * HOUR_MS + minute.to_numpy().astype(np.int64) * MINUTE_MS
        time = pl.Series("time", start_ms).cast(_STAMP)
        table = pl.DataFrame(
            [time, sites.ids[position], total, rows, minute, position.alias("position"), from_file]
        )
        details = {key: getattr(counts, key) for key in _DETAILS}
        self._files.write_table(_name(counts.hour), table, details, "lz4")

    def on_one_table(
        self, stored: HourCounts, table: pl.DataFrame, sites: Sites
    ) -> tuple[Sites, pl.DataFrame, pl.DataFrame]:
        """One site table for the stored counts and for `table`, which is on `sites`, and both moved to it.

        A closed hour keeps the table that it was stored with, where that will do.
        """
        earlier = self.sites(stored.sites_version)
        if earlier.version == sites.version:
            return sites, stored.table, table
        old_ids, new_ids = earlier.ids.gather(stored.table["site"]), sites.ids.gather(table["site"])
        same_kind = earlier.table.width == sites.table.width > 1
        stays = same_kind and stored.minutes == 60 and not earlier.positions(new_ids).has_nulls()
        both = earlier if stays else sites.including(old_ids, earlier)
        if both.positions(old_ids).has_nulls() or (both.table.width == 1 and earlier.grid != sites.grid):
            raise NowcastError(
                f"{time_of(stored.hour).isoformat()} is stored with sites of another kind or grid; "
                "leave that hour out, or give the city a new name and store."
            )
        old = stored.table.with_columns(site=both.positions(old_ids))
        return both, old, table.with_columns(site=both.positions(new_ids))

    def delete_before(self, hour: int) -> None:
        """Delete the whole days that end by `hour`."""
        self._files.delete_days_before("counts", hour)

    def sites(self, version: str) -> Sites:
        if version not in self._sites:
            stored = self._files.read_table(f"sites/{version}.parquet")
            if stored is None:
                raise NowcastError(f"The store has lost sites/{version}.parquet; restore it from a backup.")
            self._sites[version] = Sites(stored[0], Grid(**stored[1]), self._masts)
        return self._sites[version]

    def first_reports(self, sites: Sites) -> Ints:
        """The hour in which each site first reported; far in the future if it never has."""
        reports = sites.table.select("site").join(
            self._first_reports(), on="site", how="left", maintain_order="left"
        )
        return reports["hour"].fill_null(_NEVER).to_numpy()

    def closed_hours(self) -> range:
        """From the first stored hour to the last closed one, which is "now". There may be gaps between."""
        for last in self._hours(newest_first=True):
            counts = self.read(last)
            if counts and counts.minutes == 60:
                return range(next(self._hours(newest_first=False)), last + 1)
        return range(0)

    def stored_hours(self) -> range:
        """From the first stored hour to the last, even if that is still running."""
        for last in self._hours(newest_first=True):
            return range(next(self._hours(newest_first=False)), last + 1)
        return range(0)

    def known_sites(self, hours: Sequence[int]) -> Ints:
        """How many sites had reported by each of `hours`."""
        stamp = self._files.listing("").stamps.get(_FIRST_REPORTS)
        return self._report_hours(stamp).searchsorted(hours, "right")

    def hour_stamps(self, day: int) -> dict[int, str]:
        """The stored hours of a UTC day, in order, each with text that changes whenever its counts do."""
        stamps = self._files.listing(_folder(day)).stamps
        return {day * DAY_HOURS + int(name[:2]): stamp for name, stamp in stamps.items()}

    def day_stamp(self, day: int) -> bytes:
        """Changes whenever one of `hour_stamps` does."""
        return self._files.listing(_folder(day)).digest

    def ends_stamp(self) -> tuple[tuple[str, bytes], ...]:
        """Changes whenever `closed_hours` does."""
        days = list(self._files.listing("counts").stamps)
        ends = [*days[:1], *days[-2:]]  # the last day may hold only a running hour
        return tuple((day, self._files.listing(f"counts/{day}").digest) for day in ends)

    def _hours(self, newest_first: bool) -> Iterator[int]:
        for day in sorted(self._files.names("counts"), reverse=newest_first):
            for name in sorted(self._files.names(f"counts/{day}"), reverse=newest_first):
                yield hour_of(datetime.strptime(f"{day} {name}", "%Y-%m-%d %H.parquet").replace(tzinfo=UTC))

    def _first_reports(self) -> pl.DataFrame:
        stored = self._files.read_table(_FIRST_REPORTS)
        return stored[0] if stored else pl.DataFrame(schema={"site": pl.String, "hour": pl.Int64})

    def _note_first_reports(self, counts: HourCounts, sites: Sites, known: Ints) -> HourCounts:
        reporting = counts.table["site"].to_numpy()
        new = reporting[known[reporting] > counts.hour]
        if len(new):
            known[new] = counts.hour
            earlier = pl.DataFrame({"site": sites.ids.gather(new), "hour": known[new]})
            merged = pl.concat([self._first_reports(), earlier]).group_by("site").min()
            self._files.write_table(_FIRST_REPORTS, merged, {})
        return counts


@lru_cache(1024)
def _folder(day: int) -> str:
    return f"counts/{time_of(day * DAY_HOURS):%Y-%m-%d}"


def _name(hour: int) -> str:
    return f"{_folder(hour // DAY_HOURS)}/{hour % DAY_HOURS:02}.parquet"
