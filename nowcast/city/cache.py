"""Results that are slow to work out and depend only on their inputs, kept between commands."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

import polars as pl

from nowcast.city.paths import replacing
from nowcast.home import home

_EDITION = 2  # raise it when a cached result would come out differently


def cached(work_out: Callable[[], pl.DataFrame], *inputs: object) -> pl.DataFrame:
    name = hashlib.sha256(repr((_EDITION, inputs)).encode()).hexdigest()[:32]
    path = home() / ".cache" / f"{name}.parquet"
    with suppress(OSError, pl.exceptions.PolarsError):
        return pl.read_parquet(path.read_bytes())
    table = work_out()
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as draft:
        table.write_parquet(draft)
    return table
