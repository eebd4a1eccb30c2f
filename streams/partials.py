"""What aggregators tell the assembler. Each message replaces the last one with its key."""

from typing import Any

import orjson
import polars as pl

from nowcast.frames.assembly import Partial
from nowcast.frames.frontier import Progress
from nowcast.frames.windows import Checkpoint


def encode_partial(partial: Partial) -> tuple[bytes, bytes]:
    """The key and the value: a line of JSON, then the table as Arrow IPC."""
    header = {name: getattr(partial, name) for name in ("partition", "hour", "offset", "sample")}
    table = partial.table.write_ipc_stream(None, compression="zstd").getvalue()
    return f"{partial.partition}/{partial.hour}".encode(), orjson.dumps(header) + b"\n" + table


def encode_progress(partition: int, progress: Progress) -> tuple[bytes, bytes]:
    return f"{partition}/progress".encode(), orjson.dumps({"partition": partition, "progress": progress})


def decode(value: bytes) -> Partial | tuple[int, Progress]:
    line, _, table = value.partition(b"\n")
    header = orjson.loads(line)
    if table:
        return Partial(table=pl.read_ipc_stream(table), **header)
    progress = header["progress"]
    held_rows = tuple(map(tuple, progress["held_rows"]))
    return header["partition"], Progress(as_checkpoint(progress["state"]), progress["first_open"], held_rows)


def as_checkpoint(fields: dict[str, Any]) -> Checkpoint:
    return Checkpoint(**{**fields, "votes": tuple(fields["votes"])})
