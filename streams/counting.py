"""One partition of the signalling topic: from its messages to counts and refusals."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import orjson
import polars as pl

from nowcast.arrays import Ints
from nowcast.city.file import City
from nowcast.city.sites import Sites
from nowcast.frames.assembly import Partial
from nowcast.frames.frontier import Progress
from nowcast.frames.windows import Checkpoint, Windows
from nowcast.hours import HOUR_MS
from nowcast.records.messages import Naming, decode
from nowcast.records.rejections import Reason
from nowcast.records.signalling import FUTURE_TOLERANCE_MS, check, feed_columns
from streams.batches import Batch
from streams.partials import as_checkpoint


@dataclass(frozen=True)
class Outcome:
    """Of the messages that no earlier owner of the partition had dealt with."""

    messages: int
    records: int  # those that passed the checks, whatever became of them
    refused: pl.DataFrame  # `offset`, `reason`, `rows`, and whether they are among `records`: `was_good`


def first_open_hour(commit: str | None) -> int:
    """By a commit's metadata."""
    return int(_saved(commit)["first_open"])


def _saved(commit: str | None) -> dict[str, Any]:
    return orjson.loads(commit) if commit else {"done": 0, "first_open": 0, "from": asdict(Checkpoint())}


class PartitionCounter:
    """Takes up where the partition's last commit left off. `commit` is that commit's metadata."""

    def __init__(self, city: City, sites: Sites, partition: int, commit: str | None) -> None:
        self._city, self._sites, self._partition = city, sites, partition
        self._naming = Naming(feed_columns(city), city.signalling.kind == "events")
        saved = _saved(commit)
        self._windows = Windows(city, len(sites), as_checkpoint(saved["from"]), saved["first_open"])
        self._done: int = saved["done"]
        self._held: list[int] = saved.get("held", [])

    @property
    def state(self) -> Checkpoint:
        return self._windows.state

    @property
    def is_rereading(self) -> bool:
        """Whether its counts are still behind those that the last owner published."""
        return self.state.offset < self._done

    def take(self, batches: Sequence[Batch], now_ms: int) -> Outcome:
        every_offset = [offset for batch in batches for offset in batch.offsets]
        first = bisect.bisect_left(every_offset, self.state.offset)
        offsets = np.array(every_offset[first:], np.int64)
        sizes = [len(batch.values) for batch in batches]
        arrivals = np.repeat([batch.arrival_ms or now_ms for batch in batches], sizes)[first:]
        ids = {offset: name for batch in batches for offset, name in batch.ids.items()}
        decoded = decode(
            [value for batch in batches for value in batch.values][first:],
            self._naming.names,
            self._naming.whole,
        )

        faults = pl.DataFrame(decoded.faults, {"offset": pl.Int64, "reason": pl.String}, orient="row")
        bad, good = [faults.with_columns(offset=offsets[faults["offset"].to_numpy()])], []
        for checked in (one for table in decoded.tables for one in self._check(table, offsets, arrivals)):
            if checked["reason"].count():
                bad.append(checked.select("offset", "reason").drop_nulls())
                checked = checked.filter(pl.col("reason").is_null())
            if len(checked):
                good.append(checked.drop("reason"))
        records = pl.concat(good) if good else pl.DataFrame(schema={"offset": pl.Int64})
        if len(good) > 1:
            records = records.sort("offset", maintain_order=True)

        rest, uncounted = records, []
        for index, until_ms in decoded.ends:
            marker = int(offsets[index])
            split = rest["offset"].search_sorted(marker, "right")
            uncounted.append(self._windows.add(rest[:split], ids, marker))
            uncounted.append(self._windows.end(self._believable(until_ms, int(arrivals[index])), marker + 1))
            rest = rest[split:]
        uncounted.append(
            self._windows.add(rest, ids, int(offsets[-1]) + 1 if len(offsets) else self.state.offset)
        )
        return Outcome(
            int((offsets >= self._done).sum()),
            int((records["offset"] >= self._done).sum()),
            self._new_refusals(pl.concat(bad), pl.concat(uncounted)),
        )

    def skip_to(self, offset: int) -> None:
        self._windows.skip_to(offset)

    def take_partials(self) -> list[Partial]:
        ids = self._sites.ids
        return [
            Partial(
                self._partition,
                hour,
                self.state.offset,
                table.with_columns(site=ids.gather(table["site"])),
                sample,
            )
            for hour, (table, sample) in sorted(self._windows.take_changed().items())
        ]

    def progress(self) -> Progress:
        return Progress(self.state, self._windows.first_open, tuple(self._windows.held_rows().items()))

    def commit(self) -> tuple[int, str]:
        """The offset from which the next owner must read, and what it has to know."""
        begin = self._windows.checkpoint()
        # A held record is refused later than it came, so the next owner must be ready to report it.
        saved = {"done": self.state.offset, "first_open": self._windows.first_open, "from": begin}
        return begin.offset, orjson.dumps({**saved, "held": self._windows.held_offsets()}).decode()

    def _check(self, table: pl.DataFrame, offsets: Ints, arrivals: Ints) -> Iterator[pl.DataFrame]:
        """A message that breaks the checks themselves would stop the partition, so it is sought out."""
        message = table["message"].to_numpy()
        arrival = pl.Series("arrival", arrivals[message])
        try:
            checked = check(self._naming.standardise(table), self._city, self._sites, arrival)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            distinct = np.unique(message)
            if len(distinct) > 1:
                for half in table.with_columns(half=message < distinct[len(distinct) // 2]).partition_by(
                    "half"
                ):
                    yield from self._check(half, offsets, arrivals)
                return
            checked = table.select(reason=pl.repeat(Reason.UNREADABLE_VALUES, pl.len()))
        yield checked.with_columns(arrival, offset=offsets[message])

    def _believable(self, until_ms: int | None, arrival_ms: int) -> int | None:
        """A marker for a time that is yet to come would make every record late until then."""
        is_ahead = until_ms and until_ms > arrival_ms + FUTURE_TOLERANCE_MS + HOUR_MS
        return None if is_ahead and not self._city.simulated else until_ms

    def _new_refusals(self, bad: pl.DataFrame, uncounted: pl.DataFrame) -> pl.DataFrame:
        refused = pl.concat([bad.with_columns(was_good=False), uncounted.with_columns(was_good=True)])
        is_new = (pl.col("offset") >= self._done) | (
            pl.col("offset").is_in(self._held) & (pl.col("reason") == Reason.STRAY)
        )
        return refused.filter(is_new).group_by(pl.all(), maintain_order=True).len("rows")
