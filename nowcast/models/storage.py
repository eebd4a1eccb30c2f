"""A model's files, as safetensors and JSON: loading them runs no code."""

import json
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


def save_json(folder: Path, name: str, content: Mapping[str, Any]) -> None:
    (folder / f"{name}.json").write_text(json.dumps(content, indent=1), encoding="utf-8")


def load_json(folder: Path, name: str) -> Any:
    return json.loads((folder / f"{name}.json").read_bytes())
