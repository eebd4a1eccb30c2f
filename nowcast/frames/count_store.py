"""Site counts in the store: a file per hour, and the site tables that they refer to."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import numpy as np
import polars as pl

from nowcast.arrays import Ints
from nowcast.city.feeds import Masts
from nowcast.city.grid import Grid
from nowcast.city.sites import Sites
from nowcast.errors import NowcastError
from nowcast.frames.counts import HourCounts
from nowcast.frames.files import Files
from nowcast.hours import HOUR_MS, MINUTE_MS, hour_of, time_of
from nowcast.parallel import in_parallel

_FIRST_REPORTS = "first_reports.parquet"
_DETAILS = ("sites_version", "revision", "minutes", "flags", "sources")
_NEVER = 2**62


class CountStore:
    def __init__(self, files: Files, masts: Masts) -> None:
        self._files, self._masts = files, masts
        self._sites: dict[str, Sites] = {}

    def read(self, hour: int) -> HourCounts | None:
        stored = self._files.read_table(_name(hour), ["minute", "position", "total", "rows", "from_file"])
        if stored is None:
            return None
        table, details = stored
        details["flags"] = tuple(details["flags"])
        return HourCounts(hour, table.rename({"position": "site"}), **details)

    def write(self, hours: Iterable[HourCounts], sites: Sites) -> None:
        """The caller holds the store's lock. What the counts refer to is written before them."""
        if f"{sites.version}.parquet" not in self._files.names("sites"):
            self._files.write_table(f"sites/{sites.version}.parquet", sites.table, sites.grid.model_dump())
        first_reports = self.first_reports(sites).copy()
        noted = (self._note_first_reports(counts, sites, first_reports) for counts in hours)
        for _ in in_parallel(lambda counts: self._write_hour(counts, sites), noted):
            pass

    def _write_hour(self, counts: HourCounts, sites: Sites) -> None:
        table = counts.table
        start_ms = counts.hour * HOUR_MS + table["minute"].cast(pl.Int64) * MINUTE_MS
        columns = {
            "time": start_ms.cast(pl.Datetime("ms", "UTC")),
            "site": sites.ids.gather(table["site"]),
            **{name: table[name] for name in ("total", "rows", "minute")},
            "position": table["site"],
            "from_file": table.get_column("from_file", default=np.zeros(len(table), bool)),
        }
        details = {key: getattr(counts, key) for key in _DETAILS}
        self._files.write_table(_name(counts.hour), pl.DataFrame(columns), details, "lz4")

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

    def _hours(self, newest_first: bool) -> Iterator[int]:
        for day in sorted(self._files.names("counts"), reverse=newest_first):
            for name in sorted(self._files.names(f"counts/{day}"), reverse=newest_first):
                yield hour_of(datetime.strptime(f"{day} {name}", "%Y-%m-%d %H.parquet").replace(tzinfo=UTC))

    def _first_reports(self) -> pl.DataFrame:
        stored = self._files.read_table(_FIRST_REPORTS)
        return stored[0] if stored else pl.DataFrame(schema={"site": pl.String, "hour": pl.Int64})

    def _note_first_reports(self, counts: HourCounts, sites: Sites, known: Ints) -> HourCounts:
        reporting = counts.table["site"].to_numpy()
        new = np.unique(reporting[known[reporting] > counts.hour])
        if len(new):
            known[new] = counts.hour
            earlier = pl.DataFrame({"site": sites.ids.gather(new), "hour": known[new]})
            merged = pl.concat([self._first_reports(), earlier]).group_by("site").min()
            self._files.write_table(_FIRST_REPORTS, merged, {})
        return counts


def _name(hour: int) -> str:
    return f"counts/{time_of(hour):%Y-%m-%d/%H}.parquet"
