"""Whole-file reads and atomic writes, in a folder or an object store."""

import hashlib
import os
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import orjson
import polars as pl
import pyarrow
from pyarrow import fs, parquet

from nowcast.errors import NowcastError
from nowcast.hours import time_of

_DETAILS_KEY = b"nowcast"
# File systems keep coarse times, so a folder that changed this recently may change again and look the same.
_SETTLED_NS = 2_000_000_000
_LISTINGS = 1024


@dataclass(frozen=True)
class Listing:
    stamps: dict[str, str]  # in order of name
    digest: bytes


class Files:
    """Names are relative to `location`, with `/` between their parts."""

    _root: str

    def __init__(self, location: str) -> None:
        try:
            self._system, self._root = (
                fs.FileSystem.from_uri(location) if "://" in location else (fs.LocalFileSystem(), location)
            )
        except (pyarrow.ArrowInvalid, OSError):
            # The library's message would repeat the URL, which may hold a secret.
            raise NowcastError("The store's URL cannot be opened; use s3://, gs:// or a folder.") from None
        self._is_local = isinstance(self._system, fs.LocalFileSystem)
        self._listed = lru_cache(_LISTINGS)(lambda folder, _changed: self._list(folder))

    def read(self, name: str) -> bytes | None:
        try:
            with self._system.open_input_file(f"{self._root}/{name}") as file:
                return bytes(file.read())
        except FileNotFoundError:
            return None

    def write(self, name: str, content: bytes) -> None:
        """A reader sees the old file or the new one, even if this process is killed."""
        if not self._is_local:
            with self._system.open_output_stream(f"{self._root}/{name}") as upload:
                upload.write(content)
            return
        path = Path(self._root, name)
        if not path.parent.is_dir():
            Path(self._root).mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}")  # Parquet readers pass over dot files
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise

    def names(self, folder: str) -> list[str]:
        """What is directly in `folder`, in order."""
        if self._is_local:  # the listing alone, with no look at each file
            with suppress(FileNotFoundError), os.scandir(f"{self._root}/{folder}") as entries:
                return sorted(entry.name for entry in entries if not entry.name.startswith("."))
        return sorted(entry.base_name for entry in self._entries(folder))

    def stamps(self, folder: str) -> dict[str, str]:
        """For each name in `folder`, text that changes whenever the file does."""
        if self._is_local:
            stamps = {}
            with suppress(FileNotFoundError), os.scandir(f"{self._root}/{folder}") as entries:
                for entry in entries:
                    if not entry.name.startswith("."):
                        with suppress(FileNotFoundError):
                            stamps[entry.name] = (
                                f"{entry.stat().st_size} {entry.stat().st_mtime_ns} {entry.inode()}"
                            )
            return stamps
        return {entry.base_name: f"{entry.size} {entry.mtime_ns}" for entry in self._entries(folder)}

    def listing(self, folder: str) -> Listing:
        """The stamps, now. Writing renames, so one look at the folder's time covers all its files."""
        if self._is_local:
            with suppress(FileNotFoundError):
                status = os.stat(f"{self._root}/{folder}")  # noqa: PTH116 - pathlib triples the cost
                if time.time_ns() - status.st_ctime_ns >= _SETTLED_NS:
                    return self._listed(folder, (status.st_ino, status.st_ctime_ns))
        return self._list(folder)

    def _list(self, folder: str) -> Listing:
        stamps = dict(sorted(self.stamps(folder).items()))
        return Listing(stamps, hashlib.sha256(repr(stamps).encode()).digest())

    def _entries(self, folder: str) -> list[fs.FileInfo]:
        entries = self._system.get_file_info(fs.FileSelector(f"{self._root}/{folder}", allow_not_found=True))
        return [entry for entry in entries if not entry.base_name.startswith(".")]

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._system.delete_file(f"{self._root}/{name}")

    def delete_days_before(self, folder: str, hour: int) -> int:
        """Of `folder`'s subfolders, one per UTC day, delete those that end by `hour`, and say how many."""
        days = [day for day in self.names(folder) if day < f"{time_of(hour):%Y-%m-%d}"]
        for day in days:
            self._system.delete_dir(f"{self._root}/{folder}/{day}")
        return len(days)

    def read_table(
        self, name: str, columns: list[str] | None = None
    ) -> tuple[pl.DataFrame, dict[str, Any]] | None:
        """A Parquet file's table, and the details that were written with it."""
        content = self.read(name)
        if content is None:
            return None
        try:
            # On an hour's small file, Polars takes longer to plan than PyArrow takes to read or write.
            file = parquet.ParquetFile(pyarrow.BufferReader(content), pre_buffer=False)
            details = orjson.loads(file.metadata.metadata[_DETAILS_KEY])
            return pl.DataFrame(file.read(columns, use_threads=False)), details
        except (pyarrow.ArrowException, OSError, KeyError, TypeError, ValueError):
            raise NowcastError(f"{name} in the store is damaged; restore it from a backup.") from None

    def write_table(
        self,
        name: str,
        table: pl.DataFrame,
        details: dict[str, Any],
        compression: Literal["zstd", "lz4"] = "zstd",
    ) -> None:
        types = list(zip(table.columns, table.dtypes, strict=True))
        arrow = pyarrow.RecordBatchReader.from_stream(table).read_all()  # `pyarrow.table` would load pandas
        buffer = pyarrow.BufferOutputStream()
        whole = [column for column, kind in types if kind.is_integer() or kind.is_temporal()]
        with parquet.ParquetWriter(
            buffer,
            arrow.schema,
            compression=compression,
            use_dictionary=[column for column, kind in types if kind == pl.String],
            column_encoding=dict.fromkeys(whole, "DELTA_BINARY_PACKED"),
            write_statistics=whole,
            store_schema=False,  # older readers do not know Arrow's string views
        ) as writer:
            writer.write_table(arrow)
            writer.add_key_value_metadata({_DETAILS_KEY: orjson.dumps(details)})
        self.write(name, buffer.getvalue().to_pybytes())
