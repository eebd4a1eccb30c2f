"""A model's folder as it is registered: its own files, and a label that says what it may serve."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nowcast.errors import NowcastError
from nowcast.frames.derive import Frames
from nowcast.models.model import Model, load_model

LABEL = "city.json"
_REFIT = "run `nowcast train`, and restart a worker that is older than the city file."


class RefusedError(NowcastError):
    """This version cannot serve this city."""


def basis_of(frames: Frames) -> dict[str, Any]:
    """What the numbers in the frames mean. A model can serve only the basis that it was trained on."""
    basis = {"grid": frames.city.grid.model_dump(), "unit": frames.basis}
    plain: dict[str, Any] = json.loads(json.dumps(basis))
    return plain


def misfit(version: str, trained_on: dict[str, Any], frames: Frames) -> str | None:
    """Why a version with that basis cannot serve `frames`."""
    wanted = basis_of(frames)
    changes = {"grid": "another grid", "unit": "another unit, privacy threshold or calibration"}
    for key, change in changes.items():
        if trained_on[key] != wanted[key]:
            return f"Version {version} was trained on {change}; {_REFIT}"
    return None


def pack(model: Model, frames: Frames, folder: Path) -> None:
    model.save(folder)
    label = frames.city.model_dump(mode="json", include={"name", "timezone", "country"})
    label |= {**basis_of(frames), "sha256": _digest(folder)}
    (folder / LABEL).write_text(json.dumps(label), encoding="utf-8")


def verify(version: str, frames: Frames, folder: Path) -> None:
    with _refusing(version):
        label = json.loads((folder / LABEL).read_bytes())
        if reason := misfit(version, label, frames):
            raise RefusedError(reason)
        if label["sha256"] != _digest(folder):
            raise ValueError("its files have changed")


def unpack(version: str, frames: Frames, folder: Path) -> Model:
    """Reads weights, text and JSON only, so nothing in the registry can run code here."""
    verify(version, frames, folder)
    with _refusing(version):
        return load_model(folder)


@contextmanager
def _refusing(version: str) -> Iterator[None]:
    try:
        yield
    except RefusedError:
        raise
    except NowcastError as error:
        raise RefusedError(f"Version {version} cannot be loaded. {error}") from None
    except Exception as error:  # each family's library has errors of its own
        cause = "a file is missing" if isinstance(error, FileNotFoundError) else str(error).partition("\n")[0]
        raise RefusedError(
            f"Version {version} is corrupt ({cause}); promote another, or run `nowcast train`."
        ) from None


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path != folder / LABEL:
            digest.update(path.read_bytes())
    return digest.hexdigest()
