"""Reading numbers."""

import polars as pl


def parse_numbers(column: pl.Series) -> pl.Series:
    """Floats: null where the field is blank, NaN where it holds something else than a number."""
    if column.dtype.is_numeric() or column.dtype == pl.Null:
        return column.cast(pl.Float64)
    text = column.cast(pl.String)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    text = text.str.strip_chars()
    numbers = text.cast(pl.Float64, strict=False).fill_null(float("nan"))
    return pl.select(pl.when(text != "").then(numbers).alias(column.name)).to_series()
