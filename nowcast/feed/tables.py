"""Tables with a row per place and hour, and the files that they are written to, a batch at a time."""

import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from nowcast.arrays import Floats, Mask
from nowcast.city.paths import check_output, replacing
from nowcast.feed.sheets import STATUSES, Details, Sheet, Sheets, sheet
from nowcast.hours import time_of

if TYPE_CHECKING:
    import geopandas
    import pyarrow

TABLE_FORMATS = (".csv", ".parquet")
SHAPE_FORMATS = (*TABLE_FORMATS, ".geoparquet", ".geojson")
_BATCH_ROWS = 250_000
_FORMULA = r"^([=+\-@\t\r])"


def hourly_rows(hours: Sequence[int], details: Sequence[Details], places: pl.DataFrame) -> pl.DataFrame:
    """`places` has the same number of rows for each hour. Each gets its hour's `time` and details."""
    about = [{"time": time_of(hour).isoformat(), **one} for hour, one in zip(hours, details, strict=True)]
    repeated = pl.DataFrame(about)[np.arange(len(hours)).repeat(len(places) // len(hours))]
    return pl.DataFrame([repeated["time"], *places, *repeated.drop("time")])


def cell_rows(sheets: Sequence[Sheet]) -> pl.DataFrame:
    """`time`, `row`, `col`, a column per grid, a `status` that tells hidden from missing, and the details."""
    status = np.stack([one.status for one in sheets])
    _, row, col = np.indices(status.shape).reshape(3, -1)
    grids = {name: np.stack([one.grids[name] for one in sheets]).ravel() for name in sheets[0].grids}
    columns = {"row": row, "col": col, **grids, "status": pl.Series(STATUSES).gather(status.ravel())}
    cells = pl.DataFrame(columns, nan_to_null=True)
    return hourly_rows([one.hour for one in sheets], [one.details for one in sheets], cells)


def cell_tables(product: Sheets) -> Iterator[pl.DataFrame]:
    return map(cell_rows, product.batches(_BATCH_ROWS))


def cell_table(hour: int, hidden: Mask, **grids: Floats) -> pl.DataFrame:
    return cell_rows([sheet(hour, hidden, {}, **grids)])


def write_tables(
    tables: Iterable[pl.DataFrame], path: Path, shapes: "geopandas.GeoSeries | None" = None
) -> None:
    """With `shapes`, each hour has a row per shape, in their order, and Parquet is GeoParquet."""
    suffix = check_output(path, TABLE_FORMATS if shapes is None else SHAPE_FORMATS)
    with replacing(path) as draft:
        if suffix == ".csv":
            _write_csv(_batches(tables), draft)
        elif suffix == ".geojson":
            _write_geojson(_arrow(_batches(tables), shapes), draft, shapes)
        else:
            _write_parquet(_arrow(_batches(tables), shapes), draft)


def _batches(tables: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    batch, rows = [], 0
    for table in tables:
        batch.append(table)
        rows += len(table)
        if rows >= _BATCH_ROWS:
            yield pl.concat(batch, how="vertical_relaxed")
            batch, rows = [], 0
    if batch:
        yield pl.concat(batch, how="vertical_relaxed")


def _write_csv(batches: Iterable[pl.DataFrame], path: Path) -> None:
    # A spreadsheet would run a zone named like a formula. The apostrophe keeps it text.
    as_text = pl.selectors.by_name("zone", require_all=False).str.replace(_FORMULA, "'$1")
    with path.open("wb") as file:
        for index, batch in enumerate(batches):
            batch.with_columns(as_text).write_csv(file, include_header=index == 0)


def _arrow(
    batches: Iterable[pl.DataFrame], shapes: "geopandas.GeoSeries | None"
) -> Iterator["pyarrow.Table"]:
    from pyarrow import parquet

    if shapes is None:
        yield from (batch.to_arrow() for batch in batches)
        return
    # GeoPandas encodes the shapes and their metadata once, and every hour repeats them.
    encoded = io.BytesIO()
    shapes.to_frame("geometry").to_parquet(encoded, index=False)
    places = parquet.read_table(encoded)
    for batch in batches:
        geometry = places["geometry"].take(np.arange(len(batch)) % len(shapes))
        table = batch.to_arrow().append_column(places.field("geometry"), geometry)
        yield table.replace_schema_metadata({b"geo": places.schema.metadata[b"geo"]})


def _write_parquet(tables: Iterator["pyarrow.Table"], path: Path) -> None:
    from pyarrow import parquet

    first = next(tables)
    # The dictionary must hold every shape, or each hour would store them again.
    with parquet.ParquetWriter(
        path, first.schema, compression="zstd", dictionary_pagesize_limit=2**24
    ) as file:
        for table in itertools.chain([first], tables):
            file.write_table(table.cast(first.schema))


def _write_geojson(tables: Iterator["pyarrow.Table"], path: Path, shapes: "geopandas.GeoSeries") -> None:
    import pyarrow
    import pyogrio

    # Staged, so that a fault in reading the store is raised here and not inside GDAL.
    staged = path.with_suffix(".staged")
    _write_parquet(tables, staged)
    with pyarrow.parquet.ParquetFile(staged) as file:
        pyogrio.write_arrow(
            pyarrow.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches()),
            path,
            driver="GeoJSON",
            geometry_name="geometry",
            geometry_type="Unknown",
            crs=shapes.crs.to_wkt(),
            layer_options={"RFC7946": "YES"},  # longitude and latitude
        )
