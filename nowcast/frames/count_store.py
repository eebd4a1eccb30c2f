"""Site counts in the store: a file per hour, and the site tables that they refer to."""

from collections.abc import Iterator
from datetime import UTC, datetime

import polars as pl

from nowcast.arrays import Ints
from nowcast.city.grid import Grid
from nowcast.city.sites import Sites
from nowcast.errors import NowcastError
from nowcast.frames.counts import HourCounts
from nowcast.frames.files import Files
from nowcast.hours import HOUR_MS, MINUTE_MS, hour_of, time_of

_FIRST_REPORTS = "first_reports.parquet"
_NEVER = 2**62


class CountStore:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._sites: dict[str, Sites] = {}

    def read(self, hour: int) -> HourCounts | None:
        stored = self._files.read_table(_name(hour), ["minute", "position", "total", "rows"])
        if stored is None:
            return None
        table, details = stored
        details["flags"] = tuple(details["flags"])
        return HourCounts(hour, table.rename({"position": "site"}), **details)

    def write(self, hours: list[HourCounts], sites: Sites) -> None:
        """The caller holds the store's lock. What the counts refer to is written before them."""
        if not hours:
            return
        if sites.version not in self._sites:
            self._files.write_table(f"sites/{sites.version}.parquet", sites.table, sites.grid.model_dump())
            self._sites[sites.version] = sites
        self._note_first_reports(hours, sites)
        for counts in hours:
            start_ms = counts.hour * HOUR_MS + pl.col("minute").cast(pl.Int64) * MINUTE_MS
            table = counts.table.select(
                time=start_ms.cast(pl.Datetime("ms", "UTC")),
                site=sites.ids.gather(counts.table["site"]),
                total="total",
                rows="rows",
                minute="minute",
                position="site",
            )
            details = {key: getattr(counts, key) for key in ("sites_version", "revision", "minutes", "flags")}
            self._files.write_table(_name(counts.hour), table, details)

    def sites(self, version: str) -> Sites:
        if version not in self._sites:
            stored = self._files.read_table(f"sites/{version}.parquet")
            if stored is None:
                raise NowcastError(f"The store has lost sites/{version}.parquet; restore it from a backup.")
            self._sites[version] = Sites(stored[0], Grid(**stored[1]))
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

    def _note_first_reports(self, hours: list[HourCounts], sites: Sites) -> None:
        known = self.first_reports(sites)
        first = known.copy()
        for counts in hours:
            reporting = counts.table["site"].to_numpy()
            first[reporting] = first[reporting].clip(max=counts.hour)
        if (first < known).any():
            earlier = pl.DataFrame({"site": sites.ids, "hour": first}).filter(first < known)
            merged = pl.concat([self._first_reports(), earlier]).group_by("site").min()
            self._files.write_table(_FIRST_REPORTS, merged, {})


def _name(hour: int) -> str:
    return f"counts/{time_of(hour):%Y-%m-%d/%H}.parquet"
