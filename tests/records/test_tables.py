import gzip
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from nowcast.errors import NowcastError
from nowcast.records import tables
from nowcast.records.numbers import parse_numbers
from nowcast.records.times import parse_times

FIFTH, THIRTEENTH = 1_707_138_000_000, 1_707_782_400_000  # 5 February 2024 at 13:00, and the 13th at 00:00
CLEAN = "time,site,value\n2024-02-05 13:00,a,1234.5\n2024-02-13 00:00,b,7\n"
EXPECTED = [(FIFTH, "a", 1234.5), (THIRTEENTH, "b", 7)]


def read(content, name="feed.csv", rejected=None):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    batches = tables.read_table(
        Path(name), ["time", "site", "value"], numbers=["value"], times=["time"], rejected=rejected
    )
    rows = pl.concat(batches)
    return list(
        zip(parse_times(rows["time"], "UTC")["time"], rows["site"], parse_numbers(rows["value"]), strict=True)
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|").rstrip(),
        CLEAN.replace(",", ";").replace(".5", ",5"),
        CLEAN.replace(",", ";").replace("1234.5", "1.234,5"),
        CLEAN.replace(",", ";").replace("1234.5", "1\u00a0234,5"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        "Counts by site and time, February\n\n" + CLEAN,
        "sep=;\r\n\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        '"Value";"Note";" SITE";"Time"\n1234.5;"x; ""y""\nz";a;2024-02-05 13:00\n7;;b;2024-02-13 00:00\n',
        b"time,site,value,citt\xe0\n2024-02-05 13:00,a,1234.5,Cant\xf9\n2024-02-13 00:00,b,7,\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(
    ("fifth", "thirteenth"),
    [
        ("05/02/2024 13:00", "13/02/2024 00:00"),
        ("2/5/2024 1:00:00 PM", "2/13/2024 12:00:00 AM"),
        ("5.2.24 13:00", "13.2.24"),
        ("2024/2/5 13:00", "2024-02-13 0:00"),
        ("5-Feb-2024 13:00", "Tuesday, 13 February 2024 01:00 +0100"),
        ("Feb 5, 2024 1 pm", "February 13th, 2024"),
    ],
)
def test_other_date_spellings(fifth, thirteenth, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_CHARACTERS", 1)  # what settles the order comes in a later batch
    assert read(f'time,site,value\n"{fifth}",a,1234.5\n"{thirteenth}",b,7\n') == EXPECTED


def test_one_columns_decimal_comma_makes_anothers_point_a_thousands_mark():
    Path("feed.tsv").write_text("calls\tminutes\n1.234\t0,5\n")
    (rows,) = tables.read_table(Path("feed.tsv"), ["calls", "minutes"], numbers=["calls", "minutes"])
    assert rows.row(0) == ("1234", "0.5")


def test_gzip_parquet_and_names_with_brackets():
    assert read(gzip.compress(CLEAN.encode()), "FEED [1].CSV.GZ") == EXPECTED
    pl.read_csv(CLEAN.encode(), try_parse_dates=True).write_parquet("feed.parquet")
    assert read(None, "feed.parquet") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time,site,value\n05/02/2024 13:00,a,1\n", "day or the month first"),
        ('time,site,value\n2024-02-05 13:00,a,"1,234"\n', "decimal mark or a thousands mark"),
        ("time;site;value\n2024-02-05 13:00;a;1.234\n", "decimal mark or a thousands mark"),
        ("time,site,value\n24/02/05 13:00,a,1\n24/02/06 13:00,a,1\n", "year first"),
        ("time,site,value\n1.70714E+12,a,1\n", "spreadsheet has rounded .* 'time'"),
        ("time,site,value,Value\n", "more than one column 'value'"),
        ("time,site,amount\n", "no column 'value'"),
        (CLEAN + "2024-02-05 13:00,a,1,5\n", "a,1,5.* do not match"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("", "no header"),
    ],
)
def test_what_is_ambiguous_or_unreadable_says_why(content, message):
    with pytest.raises(NowcastError, match=message):
        read(content)


def test_a_cut_off_gzip_file_is_refused():
    packed = gzip.compress((CLEAN + "".join(f"2024-02-05 13:00,a,{n}\n" for n in range(50_000))).encode())
    with pytest.raises(NowcastError, match="cannot be read"):
        read(packed[: len(packed) // 2], "feed.csv.gz", Counter())


@pytest.mark.parametrize("line", [b"2024-02-05 13:00,a", b"x,a,1,2", b"\xff"])
def test_a_malformed_line_is_counted_and_the_rest_are_kept(line):
    header, first, second = CLEAN.encode().splitlines()
    rejected = Counter()
    assert read(b"\n".join([header, first, line, second]), rejected=rejected) == EXPECTED
    assert rejected.total() == 1


@pytest.mark.parametrize("line", ['"x,a,1', 'x,"a,1', 'x,a,"1', 'x,a"b,1', '"x","a,"1"'])
def test_a_stray_quote_does_not_swallow_later_rows(line):
    header, first, second = CLEAN.replace(",b,", ',"b",').splitlines()
    rows = read("\n".join([header, first, line, second]), rejected=Counter())
    assert [row for row in rows if row[0]] == EXPECTED


def test_a_header_alone_is_a_table_without_rows():
    assert read("time,site,value\n") == []
