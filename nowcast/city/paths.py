"""Paths that users name."""

from pathlib import Path

from nowcast.errors import NowcastError


def must_exist(path: Path) -> None:
    """A pipe will not do, as readers go over a file more than once."""
    if not (path.is_file() or path.is_dir()):
        raise NowcastError(f"There is no file {path}; check the path.")
