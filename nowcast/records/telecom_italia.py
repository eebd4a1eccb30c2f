"""The Telecom Italia data set's files: eight fields to a line, with tabs between them and no header."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from nowcast.city.feeds import Columns
from nowcast.errors import NowcastError
from nowcast.records.rejections import Rejected

COLUMNS = Columns(value=("sms_in", "sms_out", "calls_in", "calls_out", "internet"))
_SCHEMA = {
    "site": pl.Int64,
    "time": pl.Int64,
    "country": pl.Int64,
    **dict.fromkeys(COLUMNS.value, pl.Float64),
}
_BLOCK_BYTES = 32 * 2**20
_MALFORMED = "line is not cell, time, country and up to five values, with tabs between them"


def read(path: Path, rejected: Rejected) -> Iterator[pl.DataFrame]:
    if not path.is_file():
        raise NowcastError(f"There is no file {path}; check the path.")
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
                try:
                    rows = pl.read_csv(
                        block, separator="\t", has_header=False, schema=_SCHEMA, quote_char=None
                    )
                except pl.exceptions.PolarsError:
                    rows = _split_as_text(path, block, rejected)
                if rows["site"].has_nulls():
                    rows = rows.filter(~pl.all_horizontal(pl.all().is_null()))
                yield rows.drop("country")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise NowcastError(f"{path} cannot be unpacked ({error}); fetch it again.") from None


def _split_as_text(path: Path, block: bytes, rejected: Rejected) -> pl.DataFrame:
    """The slower way, in which a bad line spoils only itself."""
    lines = pl.Series(block.decode("utf-8-sig", "replace").splitlines(), dtype=pl.String)
    lines = lines.filter(lines.str.strip_chars() != "")
    sound = lines.str.count_matches("\t", literal=True).is_between(3, len(_SCHEMA) - 1)
    if not sound.all():
        rejected[_MALFORMED] += len(lines.filter(~sound))
        rejected.examples.setdefault(_MALFORMED, f"{path.name}: {lines.filter(~sound)[0][:60]!r}")
    fields = lines.filter(sound).str.split_exact("\t", len(_SCHEMA) - 1)
    return fields.struct.rename_fields(list(_SCHEMA)).struct.unnest()
