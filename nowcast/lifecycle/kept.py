"""This machine's copy of the last good champion. Reading it needs no registry, and no MLflow."""

import io
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nowcast.frames.derive import Frames
from nowcast.frames.files import Files
from nowcast.lifecycle.package import RefusedError, unpack
from nowcast.models.model import Model

_NAME = "champion.zip"
UNUSABLE = (RefusedError, zipfile.BadZipFile)


class KeptChampion:
    def __init__(self, folder: Path) -> None:
        self._disk, self._path = Files(str(folder)), folder / _NAME

    def exists(self) -> bool:
        return self._path.exists()

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)

    def write(self, version: str, run_id: str, folder: Path) -> None:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
            archive.comment = f"{version} {run_id}".encode()
            for path in folder.rglob("*"):
                archive.write(path, path.relative_to(folder))
        self._disk.write(_NAME, buffer.getvalue())

    @contextmanager
    def opened(self) -> Iterator[tuple[str, str, Path]]:
        """Its version, its run's id, and its package in a folder that lasts as long as the block."""
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(self._path) as archive:
            version, _, run_id = archive.comment.decode().partition(" ")
            archive.extractall(folder)
            yield version, run_id, Path(folder)


def load_version(frames: Frames, version: str) -> Model:
    """From the copy if that is the version, and else from the registry."""
    with (
        suppress(FileNotFoundError, *UNUSABLE),
        KeptChampion(frames.city.folder).opened() as (kept, _, folder),
    ):
        if kept == version:
            return unpack(version, frames, folder)
    from nowcast.lifecycle.registry import Registry

    return Registry(frames.city).load(version).model
