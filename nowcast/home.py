"""Where state lives on this machine."""

import os
from pathlib import Path


def home() -> Path:
    """`$NOWCAST_HOME`, made on first use. Only its owner may read it, as it holds raw counts."""
    path = Path(os.environ.get("NOWCAST_HOME") or ".nowcast").absolute()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def downloads() -> Path:
    """The folder for fetched programs, shared by all of the user's cities."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nowcast"
