"""The Telecom Italia data set's files: eight fields to a line, with tabs between them and no header."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from nowcast.city.feeds import Columns
from nowcast.city.paths import must_exist
from nowcast.errors import NowcastError
from nowcast.parallel import in_parallel
from nowcast.records.rejections import Rejected

COLUMNS = Columns(value=("sms_in", "sms_out", "calls_in", "calls_out", "internet"))
_SCHEMA = {
    "site": pl.Int64,
    "time": pl.Int64,
    "country": pl.Int64,
    **dict.fromkeys(COLUMNS.value, pl.Float64),
}
_BLOCK_BYTES = 12 * 2**20
_EMPTY_COLUMNS = rf"^((?:[^\t]*\t){{{len(_SCHEMA) - 1}}}[^\t]*)\t+$"  # after the last field
_MALFORMED = "line is not cell, time, country and up to five values, with tabs between them"


def read(path: Path, rejected: Rejected) -> Iterator[pl.DataFrame]:
    for rows in in_parallel(_parse, _blocks(path)):
        yield _split_as_text(path, rows, rejected) if isinstance(rows, bytes) else rows


def _blocks(path: Path) -> Iterator[bytes]:
    must_exist(path)
    try:
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as packed:
                while block := packed.read(_BLOCK_BYTES) + packed.readline(_BLOCK_BYTES):
                    yield block
            return
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise NowcastError(f"{path} cannot be unpacked ({error}); fetch it again.") from None
    with path.open("rb") as file:
        while file.peek(1):  # finding the line's end first saves a copy of the whole file
            start = file.seek(_BLOCK_BYTES, io.SEEK_CUR) - _BLOCK_BYTES
            size = _BLOCK_BYTES + len(file.readline(_BLOCK_BYTES))
            file.seek(start)
            yield file.read(size)


def _parse(block: bytes) -> pl.DataFrame | bytes:
    """The block's rows, or the block again if any line is malformed."""
    lines = pl.scan_csv(block, separator="\t", has_header=False, schema=_SCHEMA, quote_char=None)
    try:
        rows = lines.collect()  # with every column, as only then is a line with too many noticed
    except pl.exceptions.PolarsError:
        return block
    return block if rows["site"].has_nulls() or rows["country"].has_nulls() else rows.drop("country")


def _split_as_text(path: Path, block: bytes, rejected: Rejected) -> pl.DataFrame:
    """The slower way, in which a bad line spoils only itself."""
    lines = pl.Series(block.decode("utf-8-sig", "replace").replace('"', "").splitlines(), dtype=pl.String)
    lines = lines.filter(lines.str.strip_chars() != "").str.replace(_EMPTY_COLUMNS, "$1")
    sound = lines.str.count_matches("\t", literal=True).is_between(3, len(_SCHEMA) - 1)
    if not sound.all():
        rejected[_MALFORMED] += len(lines.filter(~sound))
        rejected.examples.setdefault(_MALFORMED, f"{path.name}: {lines.filter(~sound)[0][:60]!r}")
    fields = lines.filter(sound).str.split_exact("\t", len(_SCHEMA) - 1)
    return fields.struct.rename_fields(list(_SCHEMA)).struct.unnest().drop("country")
