"""Records as message bytes: an Arrow IPC stream, or JSON lines."""

import io

import polars as pl

END_OF_REPLAY = b'{"nowcast":"end-of-replay"}'
_ARROW_MAGIC = b"\xff\xff\xff\xff"


def encode(rows: pl.DataFrame) -> bytes:
    return rows.write_ipc_stream(None).getvalue()


def decode(message: bytes | None) -> pl.DataFrame | None:
    """The message's rows, or None if it holds no table."""
    if not message:
        return None
    read = pl.read_ipc_stream if message.startswith(_ARROW_MAGIC) else pl.read_ndjson
    try:
        return read(io.BytesIO(message))
    except (pl.exceptions.PolarsError, OSError):
        return None
