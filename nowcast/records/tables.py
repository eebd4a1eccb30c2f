"""Reading users' tables, CSV or Parquet, as they were saved."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import polars as pl
import pyarrow.csv

from nowcast.city.paths import must_exist
from nowcast.errors import NowcastError
from nowcast.records.spellings import Spellings

BATCH_ROWS = 500_000
_BLOCK_CHARACTERS = 16_000_000
_HEADER_WITHIN_CHARACTERS = 65_536
_SEPARATORS = ",;\t|"
_PACKINGS = {".gz": "gzip", ".zst": "zstd"}


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    numbers: Sequence[str] = (),
    times: Sequence[str] = (),
    ids: Sequence[str] = (),
    rejected: Counter[str] | None = None,
    excerpt: str | None = None,
) -> Iterator[pl.DataFrame]:
    """One or more batches of a CSV or Parquet file's columns, under the names asked for.

    Text stays text. In the `numbers` and `times` columns it is rewritten in the plain spelling
    that `parse_numbers` and `parse_times` read, and `ids` lose their padding. Malformed lines are counted
    in `rejected`; without it, they are an error. Of a file with several tables, `excerpt` is the text of one.
    """
    table = _open(path, required, excerpt)
    positions = _positions(path, table.header, required, optional)
    spellings = Spellings(
        path,
        numbers,
        times,
        ids,
        whole_file=lambda: table.batches(positions, Counter()),
        commas_are_likely=isinstance(table, _Csv) and table.separator == ";",
    )
    batches = table.batches(positions, rejected)
    no_rows = pl.DataFrame(schema=dict.fromkeys(positions, pl.String))
    for batch in itertools.chain([next(batches, no_rows)], batches):
        yield spellings.plain(batch.filter(~pl.all_horizontal(pl.all().is_null())))


def column_names(path: Path, required: Sequence[str], excerpt: str | None = None) -> list[str]:
    """The names in the file's header: its first line that holds all of `required`."""
    return _open(path, required, excerpt).header


def bare_name(name: str) -> str:
    """What the spellings of a column's name have in common."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", name)).casefold()


def open_text(path: Path, excerpt: str | None = None) -> TextIO:
    """Unpacks .gz and .zst. Bytes that are not UTF-8 spoil only the field that holds them."""
    if excerpt is not None:
        return io.StringIO(excerpt)
    must_exist(path)
    packing = _PACKINGS.get(path.suffix.lower(), "detect")
    return io.TextIOWrapper(pyarrow.input_stream(path, packing), "utf-8-sig", errors="replace")


@dataclass(frozen=True)
class _Parquet:
    path: Path
    header: list[str]

    def batches(self, positions: dict[str, int], rejected: Counter[str] | None) -> Iterator[pl.DataFrame]:
        table = pl.scan_parquet(self.path, glob=False)
        table = table.select(pl.nth(position).alias(name) for name, position in positions.items())
        try:
            for name, kind in table.collect_schema().items():
                if kind.is_nested() or kind in (pl.Time, pl.Duration):
                    raise NowcastError(
                        f"{self.path}: {name!r} holds {kind}; save it as text, numbers or time stamps."
                    )
            table = table.with_columns(pl.selectors.binary().bin.encode("hex"))
            yield from table.collect_batches(chunk_size=BATCH_ROWS)
        except pl.exceptions.PolarsError as error:
            raise _unreadable(self.path, error) from None


@dataclass(frozen=True)
class _Csv:
    path: Path
    excerpt: str | None
    header: list[str]
    separator: str
    header_line: int

    def batches(self, positions: dict[str, int], rejected: Counter[str] | None) -> Iterator[pl.DataFrame]:
        try:
            with open_text(self.path, self.excerpt) as text:
                for _ in range(self.header_line):
                    text.readline()
                while block := text.read(_BLOCK_CHARACTERS) + text.readline():
                    table, malformed = self._parse(block, list(positions.values()))
                    if malformed and rejected is None:
                        raise NowcastError(
                            f"{self.path}: the fields of {malformed[0][:80]!r} "
                            "do not match the header; correct it."
                        )
                    if malformed and rejected is not None:
                        rejected["fields do not match the header"] += len(malformed)
                    yield pl.DataFrame(table.rename_columns(list(positions)))
        except (pyarrow.ArrowInvalid, OSError) as error:
            raise _unreadable(self.path, error) from None

    def _parse(self, block: str, positions: list[int]) -> tuple[pyarrow.Table, list[str]]:
        malformed = []

        def skip(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(f" {_SEPARATORS}"):
                malformed.append(row.text)
            return "skip"

        has_quotes = '"' in block
        wanted = [str(position) for position in positions]
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader((self._without_stray_quotes(block) if has_quotes else block).encode()),
            pyarrow.csv.ReadOptions(column_names=[str(position) for position in range(len(self.header))]),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=has_quotes, invalid_row_handler=skip
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pyarrow.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return table, malformed

    def _without_stray_quotes(self, block: str) -> str:
        """A quote that is never closed would swallow the rows after it. Spoil just its field."""
        inside = rf"[^{self.separator}\n]"
        sound = rf'(?:[^"]++|(?<={inside})"|"(?:[^"]++|"")*+"(?= *+(?!{inside})))*+'
        return re.sub(f'({sound})("?)', lambda run: run[1] + "\ufffd" * len(run[2]), block)


def _open(path: Path, required: Sequence[str], excerpt: str | None) -> _Csv | _Parquet:
    must_exist(path)
    try:
        if path.suffix.lower() == ".parquet":
            return _Parquet(path, pl.scan_parquet(path, glob=False).collect_schema().names())
        with open_text(path, excerpt) as text:
            head = text.read(_HEADER_WITHIN_CHARACTERS)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise _unreadable(path, error) from None

    wanted = {bare_name(name) for name in required}
    candidates = [
        _Csv(path, excerpt, *_fields(line), number)
        for number, line in enumerate(head.split("\n"), 1)
        if any(map(bare_name(line).__contains__, wanted))
    ]
    matches = [len(wanted.intersection(map(bare_name, candidate.header))) for candidate in candidates]
    if not any(matches):
        # Nothing of the file is quoted: without a header, its lines may hold device ids.
        raise NowcastError(
            f"{path} has no header with the columns {', '.join(required)}; "
            "add one, and save the file as UTF-8 CSV or as Parquet."
        )
    return candidates[matches.index(max(matches))]


def _fields(line: str) -> tuple[list[str], str]:
    """And the separator between them."""
    try:
        separator = csv.Sniffer().sniff(line, _SEPARATORS).delimiter
    except csv.Error:
        separator = ","
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True)), separator


def _positions(
    path: Path, header: list[str], required: Sequence[str], optional: Sequence[str]
) -> dict[str, int]:
    bare, positions = [bare_name(name) for name in header], {}
    for name in (*required, *optional):
        if bare.count(bare_name(name)) > 1:
            raise NowcastError(f"{path} has more than one column {name!r}; rename or remove the others.")
        if bare_name(name) in bare:
            positions[name] = bare.index(bare_name(name))
        elif name in required:
            raise NowcastError(
                f"{path} has no column {name!r}, only {', '.join(map(repr, header))}; "
                "rename the one that holds it."
            )
    return positions


def _unreadable(path: Path, error: Exception) -> NowcastError:
    return NowcastError(f"{path} cannot be read ({str(error).splitlines()[0]}); save or fetch it again.")
