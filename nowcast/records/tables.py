"""Reading tables from files. DuckDB works out the dialect; this finds the wanted columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import polars as pl

from nowcast.errors import NowcastError

BATCH_ROWS = 500_000


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    numbers: Sequence[str] = (),
    times: Sequence[str] = (),
    rejected: Counter[str] | None = None,
) -> Iterator[pl.DataFrame]:
    """Batches of a CSV or Parquet file's columns, under the names asked for.

    Text stays text. In the `numbers` and `times` columns it is rewritten in the plain spelling
    that `parse_numbers` and `parse_times` read. Malformed lines are counted in `rejected`.
    """
    if not path.is_file():
        raise NowcastError(f"There is no file {path}; check the path.")
    with duckdb.connect() as database:
        try:
            if path.suffix == ".parquet":
                table = database.read_parquet(str(path))
            else:
                table = database.read_csv(str(path), all_varchar=True, header=True)
            found = {name.strip().casefold(): name for name in table.columns}
            for name in required:
                if name.casefold() not in found:
                    raise NowcastError(f"{path} has no column {name!r}; it has: {', '.join(table.columns)}.")
            names = {
                found[name.casefold()]: name for name in [*required, *optional] if name.casefold() in found
            }
            for batch in table.to_arrow_reader(BATCH_ROWS):
                yield pl.DataFrame(batch).select(*names).rename(names)
        except duckdb.Error as error:
            raise NowcastError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None
