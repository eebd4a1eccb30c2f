"""Names and ids, without the differences that nobody can see or that a spreadsheet adds."""

import polars as pl


def plain_names(names: pl.Series) -> pl.Series:
    """Text without padding, and with accents in one form: macOS writes them as separate characters."""
    return names.cast(pl.String).str.strip_chars().str.normalize("NFC")


def plain_ids(ids: pl.Series) -> pl.Series:
    """As text, in which 007, 7, 7.0 and 7e+00 are one id. 7,000 may be another, so it stays as it is."""
    ids = ids.cast(pl.String)
    distinct = ids.drop_nulls().unique()
    text = plain_names(distinct)
    number = text.cast(pl.Float64, strict=False)
    is_whole = text.str.contains(r"^[\d.]+[eE]\+\d+$") & (number == number.floor()) & (number < 2**53)
    text = number.cast(pl.Int64, strict=False).cast(pl.String).zip_with(is_whole.fill_null(False), text)
    return ids.replace(distinct, text.str.replace(r"^0*(\d+)(?:[.,](?:00?|0{4,}))?$", "$1"))


def without_thousands_marks(ids: pl.Series) -> pl.Series:
    """Only to explain a mismatch: 1.234 may as well be an area and a cell."""
    ids = plain_ids(ids)
    grouped = ids.str.contains(r"^[1-9]\d{0,2}(?:[,.\s'\u2019]\d{3})+$").fill_null(False)
    return ids.str.replace_all(r"\D", "").zip_with(grouped, ids)
