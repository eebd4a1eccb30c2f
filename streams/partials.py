"""What aggregators tell the assembler. Each message replaces the last one with its key."""

from dataclasses import asdict, dataclass

import orjson
import polars as pl

from nowcast.records.messages import encode


@dataclass(frozen=True)
class Stamp:
    partition: int
    offset: int  # everything in the partition before this offset is included
    hour: int  # the hour counted; for a message without counts, the first hour that is not over


def encode_partial(stamp: Stamp, counts: pl.DataFrame | None) -> tuple[bytes, bytes]:
    """The key and the value."""
    key = f"{stamp.partition}/{'progress' if counts is None else stamp.hour}"
    return key.encode(), orjson.dumps(asdict(stamp)) + b"\n" + (b"" if counts is None else encode(counts))


def decode_partial(value: bytes) -> tuple[Stamp, pl.DataFrame | None]:
    header, _, body = value.partition(b"\n")
    return Stamp(**orjson.loads(header)), pl.read_ipc_stream(body) if body else None
