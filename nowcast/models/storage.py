"""Named arrays on disk, as safetensors: loading them runs no code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy


def save_arrays(folder: Path, name: str, arrays: Mapping[str, Any]) -> None:
    contiguous = {key: np.array(array, order="C") for key, array in arrays.items()}
    (folder / f"{name}.safetensors").write_bytes(safetensors.numpy.save(contiguous))


def load_arrays(folder: Path, name: str) -> dict[str, Any]:
    return safetensors.numpy.load((folder / f"{name}.safetensors").read_bytes())
