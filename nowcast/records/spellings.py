"""Numbers and dates as spreadsheets and people write them, rewritten plainly.

A file has one spelling of each. It is settled on the whole file, and only if the file needs it.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from nowcast.errors import NowcastError

_BLANKS = ["", "-", "na", "n/a", "#n/a", "null", "none", "\\n"]
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_ROUNDED = r"^\s*\d[.,]\d{1,5}E\+[12]\d\s*$"
_PLAIN_TIME = r"^(?:\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z-]*|\d{9,}(?:\.\d+)?)$"
_WRITTEN_TIME = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(?<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?<mark>[-/. ]) ?"
    r"(?<second>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ] ?(?<third>\d{1,4})"
    r"(?:(?:,? +|t)(?<hour>\d{1,2})(?:[:.](?<minute>\d\d)(?:[:.](?<seconds>\d\d(?:\.\d+)?))?)?"
    r" ?(?<half>[ap])?(?:\.?m\.?)? ?(?<offset>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?$"
)


@dataclass
class Spellings:
    path: Path
    numbers: Sequence[str]
    times: Sequence[str]
    ids: Sequence[str]
    whole_file: Callable[[], Iterator[pl.DataFrame]]
    commas_are_likely: bool

    def plain(self, batch: pl.DataFrame) -> pl.DataFrame:
        numbers = _text_columns(batch, self.numbers)
        # One column's decimal comma makes another's 1.234 a thousand, so all are plain or none.
        are_plain = not self.commas_are_likely and all(
            text.cast(pl.Float64, strict=False).null_count() == text.null_count() for text in numbers
        )
        return batch.with_columns(
            *(() if are_plain else map(self._plain_numbers, numbers)),
            *map(self._plain_times, _text_columns(batch, self.times)),
            *map(self._plain_ids, _text_columns(batch, self.ids)),
        )

    def _plain_ids(self, text: pl.Series) -> pl.Series:
        self._refuse_rounded(text)
        text = text.str.strip_chars()
        if (short := text.str.len_bytes() <= max(map(len, _BLANKS))).any():
            blanks = text.filter(short).unique()
            return text.replace(blanks.filter(blanks.str.to_lowercase().is_in(_BLANKS)).to_list(), None)
        return text

    def _refuse_rounded(self, text: pl.Series) -> None:
        if text.str.contains("E+", literal=True).any() and text.str.contains(_ROUNDED).any():
            raise NowcastError(
                f"{self.path}: a spreadsheet has rounded the long numbers in {text.name!r} to the likes of "
                "1.23457E+12; use the original file, or import that column as text."
            )

    def _plain_numbers(self, text: pl.Series) -> pl.Series:
        number, decimal = _tidy(pl.lit(text)), self._decimal_mark
        plain = number.str.replace_all(_other(decimal), "", literal=True).str.replace(",", ".", literal=True)
        rewritten = (
            pl.when(number.str.to_lowercase().is_in(_BLANKS))
            .then(None)
            .when(_reads_with(number, decimal))
            .then(plain)
            .when(number.is_not_null())
            .then(pl.lit("nan"))
        )
        return pl.select(rewritten.alias(text.name)).to_series()

    @cached_property
    def _decimal_mark(self) -> str:
        votes: Counter[str] = Counter()
        unclear = None
        for text in self._columns(self.numbers):
            number = _tidy(pl.lit(text))
            reads = pl.select(number=number, point=_reads_with(number, "."), comma=_reads_with(number, ","))
            votes["."] += len(reads.filter("point", ~pl.col("comma")))
            votes[","] += len(reads.filter("comma", ~pl.col("point")))
            marked = pl.col("number").str.contains("[.,]" if self.commas_are_likely else ",")
            unclear = unclear or reads.filter("point", "comma", marked)["number"].first()
        if unclear and votes["."] == votes[","]:
            raise NowcastError(
                f"{self.path}: {unclear!r} may hold a decimal mark or a thousands mark; "
                "save the file with commas between fields, decimal points and no thousands marks."
            )
        return "," if votes[","] > votes["."] else "."

    def _plain_times(self, text: pl.Series) -> pl.Series:
        if text.str.contains(_PLAIN_TIME).all():
            return text
        self._refuse_rounded(text)
        written = _written_times(text)
        self._refuse_short_years_first(written)
        is_open = written["order"].is_null().any()
        return text.replace(written["text"], _as_iso(written, self._date_order if is_open else "dmy"))

    def _refuse_short_years_first(self, written: pl.DataFrame) -> None:
        """24/02/05 and 24/02/06 are more likely two days than the same day of two years."""
        short = written.filter(pl.col("first").str.contains(r"^\d\d$"), pl.col("third").str.len_bytes() <= 2)
        if short["third"].n_unique() > max(short["first"].n_unique(), short["second"].n_unique()):
            raise NowcastError(
                f"{self.path}: {short['text'].min()!r} may have the year first; write dates as YYYY-MM-DD."
            )

    @cached_property
    def _date_order(self) -> str:
        dates = pl.concat(
            _written_times(text).filter(pl.col("order").is_null()).unique(["first", "second"])
            for text in self._columns(self.times)
        )
        first, second = dates["first"].cast(pl.Int32), dates["second"].cast(pl.Int32)
        day_first, month_first = (first > 12).sum(), (second > 12).sum()
        if day_first == month_first and (first != second).any():
            raise NowcastError(
                f"{self.path}: {dates.filter(first != second)['text'][0]!r} "
                "may have the day or the month first; write dates as YYYY-MM-DD."
            )
        return "mdy" if month_first > day_first else "dmy"

    def _columns(self, names: Sequence[str]) -> Iterator[pl.Series]:
        return (text for batch in self.whole_file() for text in _text_columns(batch, names))


def _text_columns(batch: pl.DataFrame, names: Sequence[str]) -> list[pl.Series]:
    return [column for column in batch if column.name in names and column.dtype == pl.String]


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _tidy(number: pl.Expr) -> pl.Expr:
    """Without padding, and without the spaces and apostrophes that can only group thousands."""
    number = number.str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)
    grouped = number.str.contains(r"^[+-]?\d{1,3}(?:[\s'\u2019]\d{3})+(?:[.,]\d*)?$")
    return pl.when(grouped).then(number.str.replace_all(r"[\s'\u2019]", "")).otherwise(number)


def _reads_with(number: pl.Expr, decimal: str) -> pl.Expr:
    whole = rf"(?:\d*|[1-9]\d{{0,2}}(?:[{_other(decimal)}]\d{{3}})+)"
    return number.str.contains(rf"^[+-]?{whole}(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?$")


def _written_times(text: pl.Series) -> pl.DataFrame:
    """The distinct stamps that are written as a date, in their parts, with the `order` where they show it."""
    lowered = pl.col("text").str.strip_chars().str.to_lowercase().str.replace_all(r"\s+", " ")
    parts = text.unique().to_frame("text").with_columns(parts=lowered.str.extract_groups(_WRITTEN_TIME))
    order = (
        pl.when(pl.col("first").str.contains(r"^\d{4}$"))
        .then(pl.lit("ymd"))
        .when(pl.col("first").str.contains("[a-z]"))
        .then(pl.lit("mdy"))
        .when(pl.col("second").str.contains("[a-z]") | (pl.col("mark") == "."))
        .then(pl.lit("dmy"))
    )
    return parts.unnest("parts").drop_nulls("first").with_columns(order=order)


def _as_iso(written: pl.DataFrame, default_order: str) -> pl.Series:
    def field(letter: str) -> pl.Expr:
        position = pl.col("order").fill_null(default_order).str.find(letter)
        return pl.concat_list("first", "second", "third").list.get(position).str.zfill(2)

    year = field("y").str.replace(r"^\d\d$", "20$0")
    month = field("m").str.head(3).replace({name: f"{number:02}" for number, name in enumerate(_MONTHS, 1)})
    hour = pl.col("hour").cast(pl.Int32).fill_null(0)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "p"))
    clock = hour.cast(pl.String).str.zfill(2), pl.col("minute", "seconds").fill_null("00")
    offset = pl.col("offset").str.replace("[a-z]+", "Z").fill_null("")
    iso = pl.format("{}-{}-{}T{}{}", year, month, field("d"), pl.concat_str(*clock, separator=":"), offset)
    return written.select(iso).to_series()
