"""The layers in the store: one Parquet file with a column for each, and the grid that they were made for."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from nowcast.arrays import Floats
from nowcast.city.grid import Grid
from nowcast.frames.store import Store

_FILE = "context/layers.parquet"


def read_layers(store: Store, grid: Grid) -> dict[str, Floats]:
    """Each layer as (rows, cols). Empty if none were made for this grid."""
    stored = store.files.read_table(_FILE)
    if stored is None or stored[1]["grid"] != grid.model_dump(mode="json"):
        return {}
    return {column.name: column.to_numpy(writable=True).reshape(grid.shape) for column in stored[0]}


def write_layers(store: Store, grid: Grid, layers: Mapping[str, Floats], fingerprint: str = "") -> None:
    table = pl.DataFrame({name: layer.astype(np.float32).ravel() for name, layer in layers.items()})
    store.files.write_table(_FILE, table, {"grid": grid.model_dump(mode="json"), "fingerprint": fingerprint})


def stored_fingerprint(store: Store) -> str | None:
    """What the stored layers were made from."""
    stored = store.files.read_table(_FILE)
    return str(stored[1]["fingerprint"]) if stored else None
