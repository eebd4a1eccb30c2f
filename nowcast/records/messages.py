"""Records as message bytes: one JSON object, JSON lines, or Arrow IPC."""

import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
import polars as pl
import pyarrow.ipc

from nowcast.city.feeds import Columns
from nowcast.parallel import in_parallel
from nowcast.records.rejections import Reason

MAX_MESSAGE_BYTES = 32 * 2**20
MAX_MESSAGE_ROWS = 2_000_000
_END = "end-of-replay"
_ARROW_STREAM, _ARROW_FILE = b"\xff\xff\xff\xff", b"ARROW1"
_ARROW_TYPES = re.compile(r"null|u?int\d|float|double|decimal128|timestamp|date|\w*(string|binary)")
_LINES_WORTH_A_TABLE_BYTES = 20_000
_WORTH_A_THREAD_BYTES = 200_000


def encode(rows: pl.DataFrame) -> bytes:
    return rows.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()


def encode_end(until_ms: int) -> bytes:
    """The marker that says that nothing stamped before `until_ms` is still to come."""
    return orjson.dumps({"nowcast": _END, "until": until_ms})


@dataclass(frozen=True)
class Decoded:
    """A run of messages. Each is named by its index in the run."""

    tables: list[pl.DataFrame]  # `message`, and those of the wanted columns that were found
    faults: list[tuple[int, str]]  # a message or line that holds no record, and why
    ends: list[tuple[int, int | None]]  # an end marker, and its `until`


def decode(messages: Sequence[bytes | None], names: Sequence[str], whole: Collection[str] = ()) -> Decoded:
    """The columns `names` of many messages at once. Numbers in those of `whole` are ids or stamps."""
    objects, sources, others = _single_records(messages)
    tables: list[tuple[int, pyarrow.Table | pl.DataFrame]] = []
    decoded = Decoded([], [], [])
    are_long = sum(len(messages[index] or b"") for index in others) > _WORTH_A_THREAD_BYTES * len(others)
    each = (in_parallel if are_long else map)(
        lambda index: list(_parts(messages[index], names, whole)), others
    )
    for index, parts in zip(others, each, strict=True):
        for part in parts:
            if isinstance(part, pl.DataFrame | pyarrow.Table):
                tables.append((index, part))
            elif isinstance(part, str):
                decoded.faults.append((index, part))
            elif part.get("nowcast") == _END:
                until = part.get("until")
                decoded.ends.append((index, until if isinstance(until, int) and until > 0 else None))
            else:
                objects.append(part)
                sources.append(index)
    if objects:
        columns = [_column(name, [record.get(name) for record in objects]) for name in _found(names, objects)]
        table = pl.DataFrame([pl.Series("message", sources, pl.Int32), *columns])
        decoded.tables.append(table.sort("message", maintain_order=True) if others else table)
    decoded.tables.extend(_joined(tables))
    return decoded


def _single_records(messages: Sequence[bytes | None]) -> tuple[list[dict[str, Any]], list[int], list[int]]:
    """The messages that are one sound record each, their indexes, and the indexes of the others."""
    objects, sources, others = [], [], []
    for index, message in enumerate(messages):
        record = None
        if message and message[0] == 0x7B and len(message) < _LINES_WORTH_A_TABLE_BYTES:  # "{"
            try:  # noqa: SIM105 (`suppress` costs as much as the parsing)
                record = orjson.loads(message)
            except orjson.JSONDecodeError:
                pass
        if record is not None and "nowcast" not in record:
            objects.append(record)
            sources.append(index)
        else:
            others.append(index)
    return objects, sources, others


def _parts(message: bytes | None, names: Sequence[str], whole: Collection[str]) -> Iterator[Any]:
    """What a message holds: a table, objects, or reasons."""
    if not message or message.isspace():
        yield Reason.EMPTY
    elif len(message) <= MAX_MESSAGE_BYTES and message.startswith((_ARROW_STREAM, _ARROW_FILE)):
        yield _arrow_table(message, names)
    elif len(message) > MAX_MESSAGE_BYTES or (
        len(message) > MAX_MESSAGE_ROWS and message.count(b"\n") > MAX_MESSAGE_ROWS
    ):
        yield Reason.TOO_LARGE
    elif (table := _uniform_lines(message, names, whole)) is not None:
        yield table
    elif b"\n" not in message or (record := _object(message)) == Reason.NOT_JSON:
        yield from (_object(line) for line in message.split(b"\n") if line.strip())
    else:
        yield record


def _object(text: bytes) -> dict[str, Any] | str:
    try:
        record = orjson.loads(text)
    except orjson.JSONDecodeError:
        try:
            # Python's json writes NaN and Infinity. Reading them lets the checks name the fault.
            record = json.loads(text.decode("utf-8-sig"))
            orjson.dumps(record)
        except UnicodeDecodeError:
            return Reason.NOT_UTF_8
        except (ValueError, TypeError, RecursionError):
            return Reason.NOT_JSON
    return record if isinstance(record, dict) else Reason.NOT_AN_OBJECT


def _uniform_lines(message: bytes, names: Sequence[str], whole: Collection[str]) -> pl.DataFrame | None:
    """A long run of JSON lines that all have just the wanted fields of the first, read in columns."""
    if len(message) < _LINES_WORTH_A_TABLE_BYTES:
        return None
    first = _object(message[: message.find(b"\n")])
    if isinstance(first, str):
        return None
    schema = {name: _type_in_lines(first[name], name in whole) for name in names if name in first}
    with suppress(pl.exceptions.PolarsError):
        table = pl.read_ndjson(message, schema=schema)
        if (
            schema
            and not any(column.has_nulls() for column in table)
            and not _has_more(message, table, names)
        ):
            return table
    return None


def _has_more(message: bytes, table: pl.DataFrame, names: Sequence[str]) -> bool:
    """Whether the lines may hold one of `names` that `table` lacks."""
    if np.count_nonzero(np.frombuffer(message, np.uint8) == ord(":")) == table.width * len(table):
        return False  # every field has a colon, and counting them is much quicker than searching
    lacking = [name for name in names if name not in table.columns]
    keys = {key for name in lacking for key in (orjson.dumps(name), json.dumps(name).encode())}  # è, \u00e8
    return any(key in message for key in keys)


def _type_in_lines(example: object, is_whole: bool) -> type[pl.DataType]:
    if not isinstance(example, int | float):
        return pl.String
    return pl.Int64 if is_whole and isinstance(example, int) else pl.Float64


def _arrow_table(message: bytes, names: Sequence[str]) -> pyarrow.Table | str:
    try:
        open_table = pyarrow.ipc.open_file if message.startswith(_ARROW_FILE) else pyarrow.ipc.open_stream
        table = open_table(message).read_all()
        if len(table) > MAX_MESSAGE_ROWS:
            return Reason.TOO_LARGE
        found = table.column_names
        table = table.select([name for name in names if name in found])
        table.validate(full=True)
    except (pyarrow.ArrowException, OSError, KeyError, ValueError):
        return Reason.NOT_ARROW
    if not table.num_columns:
        return Reason.NO_KNOWN_COLUMN
    return table if all(map(_is_readable, table.schema.types)) else Reason.ODD_COLUMN


@lru_cache(256)
def _is_readable(kind: pyarrow.DataType) -> bool:
    if pyarrow.types.is_dictionary(kind):
        return _is_readable(kind.value_type)
    if not _ARROW_TYPES.match(str(kind)):
        return False
    try:
        pl.DataFrame(pyarrow.table({"column": pyarrow.nulls(0, kind)}))
    except pl.exceptions.PolarsError:  # such as an unknown time zone
        return False
    return True


def _found(names: Sequence[str], objects: list[dict[str, Any]]) -> list[str]:
    keys = set(itertools.chain.from_iterable(objects))
    return [name for name in names if name in keys]


def _column(name: str, values: list[Any]) -> pl.Series:
    types = set(map(type, values)) - {type(None)}
    if len(types) == 1 and types <= {int, float, str}:
        with suppress(OverflowError, TypeError):
            return pl.Series(name, values, {int: pl.Int64, float: pl.Float64, str: pl.String}[types.pop()])
    texts = [str(value) if isinstance(value, str | int | float) else None for value in values]
    return pl.Series(name, texts, pl.String)


def _joined(tables: list[tuple[int, pyarrow.Table | pl.DataFrame]]) -> Iterator[pl.DataFrame]:
    for (kind, _), run in itertools.groupby(tables, lambda one: (type(one[1]), one[1].schema)):
        indexes, alike = zip(*run, strict=True)
        sources = np.repeat(np.array(indexes, np.int32), [len(table) for table in alike])
        rows = pl.concat(alike) if kind is pl.DataFrame else pl.DataFrame(pyarrow.concat_tables(alike))
        yield rows.rechunk().with_columns(pl.selectors.binary().bin.encode("hex"), message=sources)


class Naming:
    """Messages may use the feed's own column names or the standard ones. The feed's come first."""

    def __init__(self, columns: Columns, of_devices: bool) -> None:
        fields = ["time", "site", "lon", "lat", *(["device"] if of_devices else [])]
        self._fields: Mapping[str, str] = {field: getattr(columns, field) for field in fields}
        self._values = () if of_devices else columns.value
        standard = [*fields, *([] if of_devices else ["value"])]
        self.names = list(dict.fromkeys([*self._fields.values(), *self._values, *standard]))
        self.whole = {name for pair in self._fields.items() if pair[0] not in ("lon", "lat") for name in pair}

    def standardise(self, table: pl.DataFrame) -> pl.DataFrame:
        """The rows as `check` takes them."""
        columns: dict[str, pl.Expr] = {}
        for field, own in self._fields.items():
            found = [name for name in dict.fromkeys([own, field]) if name in table.columns]
            if len(found) > 1 and table[own].has_nulls():
                columns[field] = pl.coalesce(pl.col(found).cast(pl.String))
            elif found or field in ("time", "device"):
                columns[field] = pl.col(found[0]) if found else pl.repeat(None, pl.len())
        own_values = [name for name in self._values if name in table.columns and name != "value"]
        columns |= {f"value {name}": pl.col(name) for name in own_values}
        if self._values:
            columns["value"] = pl.col("value") if "value" in table.columns else pl.repeat(None, pl.len())
        if own_values and "value" not in self._values:
            columns["value"] = pl.when(pl.all_horizontal(pl.col(own_values).is_null())).then(columns["value"])
        return table.select(**columns)
