"""Paths that users name."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from nowcast.errors import NowcastError


def must_exist(path: Path) -> None:
    """A pipe will not do, as readers go over a file more than once."""
    if not (path.is_file() or path.is_dir()):
        raise NowcastError(f"There is no file {path}; check the path.")


def check_output(path: Path, formats: Collection[str] = ()) -> str:
    """Its suffix, which must be among `formats` if there are any. Call it before the work begins."""
    if formats and path.suffix.lower() not in formats:
        raise NowcastError(f"{path} names no format for this; end it in one of: {', '.join(formats)}.")
    if not path.parent.is_dir() or path.is_dir():
        raise NowcastError(f"{path} cannot be written; name a file in a folder that exists.")
    return path.suffix.lower()


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[Path]:
    """A draft that becomes `path` if the block succeeds. Until then, an earlier file stays as it was."""
    with tempfile.TemporaryDirectory(prefix=".nowcast-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        if private:
            draft.chmod(0o600)
        draft.replace(path)
