"""One partition's counts depend on its messages alone, and the city's time on its partitions."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest

from nowcast.frames.frontier import Frontier, Progress
from nowcast.frames.windows import Checkpoint
from nowcast.records import messages
from nowcast.records.sites import load_sites
from streams.batches import Batch
from streams.counting import PartitionCounter
from tests.support.cities import MONDAY, write_city
from tests.support.streams import at, row

NOW = at(24 * 400)


def unruly_feed(seed):
    """Single records and batches, with late, stray, bad and repeated ones, and a gap of two days."""
    random, sent = np.random.default_rng(seed), []
    for number in range(300):
        hour = number / 25 + 48 * (number > 200)
        shifts = random.choice(
            [0, -1, -4, 7.5, 24 * 365], random.choice([1, 1, 1, 3, 12]), p=[0.8] + [0.05] * 4
        )
        rows = [
            row(0, 60 * (hour + shift), int(random.integers(1, 8)), device=str(random.integers(20)))
            for shift in shifts
        ]
        message = "\n".join(map(json.dumps, rows)).encode(), str(number).encode()
        sent.append(sent[-int(random.integers(1, 9))] if number > 9 and random.random() < 0.05 else message)
    return [Batch([offset], [value], {offset: name}, NOW) for offset, (value, name) in enumerate(sent)]


def count(city, batches, cuts=(), kills=()):
    """The last counts published for each hour, and what was refused. At `kills`, a new owner takes over."""
    sites, published, refused = load_sites(city), {}, Counter()
    counter = PartitionCounter(city, sites, 0, None)
    for end in sorted({*cuts, *kills, len(batches)}):
        outcome = counter.take(batches[max(0, counter.state.offset - 1) : end], NOW)
        refused.update({(offset, reason): rows for offset, reason, _, rows in outcome.refused.iter_rows()})
        published |= {one.hour - MONDAY: one.table.rows() for one in counter.take_partials()}
        if end in kills:
            offset, metadata = counter.commit()
            counter = PartitionCounter(city, sites, 0, metadata)
            assert counter.state.offset == offset
    return {hour: table for hour, table in published.items() if table}, refused


@pytest.mark.parametrize(("kind", "seed"), [("activity", 0), ("activity", 1), ("events", 2)])
def test_polls_and_new_owners_change_nothing(kind, seed):
    city, batches = write_city(f'kind = "{kind}"'), unruly_feed(seed)
    clean = count(city, batches)
    reasons = {reason for _, reason in clean[1]}
    assert reasons == {"late", "repeated id", "stamped far from the other rows", "unknown site"}
    cuts = np.random.default_rng(seed).choice(np.arange(1, 300), 45).tolist()
    assert count(city, batches, cuts[:20], cuts[20:]) == clean


def test_a_batch_may_span_days_but_not_weeks():
    rows = pl.DataFrame([row(hour) for hour in range(40 * 24)])
    values = [messages.encode(rows), messages.encode(rows[[479] * 9])]
    published, refused = count(write_city(), [Batch([0, 1], values, {}, NOW)])
    assert sorted(published) == list(range(34 * 24))
    assert refused == {(0, "stamped far from the other rows"): 6 * 24}


def test_messages_past_the_limits_are_refused(monkeypatch):
    monkeypatch.setattr(messages, "MAX_MESSAGE_ROWS", 2)
    rows = pl.DataFrame([row(0)] * 3)
    values = [
        messages.encode(rows),
        rows.write_ndjson().encode(),
        messages.encode(rows.with_columns(site=[1])),
    ]
    _, refused = count(write_city(), [Batch([0, 1, 2], values, {}, NOW)])
    assert list(refused) == [(offset, "message is too large") for offset in range(3)]


def test_every_spelling_of_a_record_counts_alike():
    stamps = [at(12) // 1000, at(12), "2024-02-05T12:00:00Z", "2024-02-05 13:00", at(12) / 1000]
    values = [
        json.dumps({"time": stamp, "site": site, "value": "2"}).encode()
        for stamp in stamps
        for site in (3, "03")
    ]
    typed = pl.DataFrame([row(12, site=3, value=2)]).with_columns(
        pl.col("time").cast(pl.Datetime("ms", "UTC")), pl.col("site").cast(pl.String).cast(pl.Categorical)
    )
    values += [
        messages.encode(typed),
        typed.write_ipc(None).getvalue(),
        messages.encode(typed.with_columns(site=[3])),
    ]
    published, refused = count(write_city(), [Batch(range(13), values, {}, NOW)])
    assert published == {12: [(0, "3", 24, 12)]}
    assert list(refused) == [(12, "a column is not text, numbers or times")]


def frontier_after_a_timeout(partitions, wall_ms, unread=0):
    frontier = Frontier(write_city())
    for number, progress in enumerate(partitions):
        frontier.take(number, progress)
    ends = {number: one.state.offset + unread for number, one in enumerate(partitions)}
    frontier.advance(ends, wall_ms - 30_000)
    frontier.advance(ends, wall_ms)
    return frontier.time_ms


def standing(newest_ms, step_minutes, held=()):
    return Progress(Checkpoint(9, newest_ms, newest_ms=newest_ms, step_ms=step_minutes * 60_000), 0, held)


@pytest.mark.parametrize(
    ("partitions", "wall_ms", "unread", "expected"),
    [
        pytest.param([standing(at(10), 60)], at(11, 5), 0, at(11), id="an hourly feed need not wait an hour"),
        pytest.param([standing(at(10), 60)], at(10, 12), 0, at(10, 12), id="never ahead of the clock"),
        pytest.param([standing(at(10, 40), 10)], at(11, 5), 0, at(10, 50), id="the last slot may be delayed"),
        pytest.param([standing(at(10, 40), 10)], at(13), 0, at(11), id="until the lateness is over"),
        pytest.param([standing(at(10), 60), standing(at(15), 60)], NOW, 1, at(10), id="slow is not silent"),
        pytest.param([standing(0, 60, ((MONDAY + 10, 1),))], NOW, 0, at(11), id="a thin feed counts"),
        pytest.param(
            [standing(at(10), 60), standing(0, 60, ((MONDAY + 34, 1),))],
            NOW,
            0,
            at(11),
            id="a lone stray does not",
        ),
    ],
)
def test_how_far_silence_moves_the_city(partitions, wall_ms, unread, expected):
    assert frontier_after_a_timeout(partitions, wall_ms, unread) == expected


@pytest.mark.parametrize("kind", ["activity", "events"])
def test_no_value_in_any_field_stops_the_partition(kind):
    sound = row(0, device="a", lon=9.0005, lat=45.154)
    odd = [None, True, "", "é\0", [1], {"a": 1}, -1, 2**63, 2**70, 1e308, "9999-12-31T23:59", "0000-01-01"]
    values = [json.dumps({**sound, name: value}).encode() for name in sound for value in odd]
    values += [b"{}", b'{"nowcast": 1}', b'{"time":' + b"[" * 1020 + b"]" * 1020 + b"}"]
    columns = [
        pl.Series([2**62]).cast(pl.Datetime("ms")),
        pl.Series([2**31 - 1], dtype=pl.Int32).cast(pl.Date),
        pl.Series([2**64 - 1], dtype=pl.UInt64),
        pl.Series([1]).cast(pl.Decimal(20, 2)),
        pl.Series([b"\xff"]),
        pl.Series([None]),
    ]
    table = pl.DataFrame([sound])
    values += [messages.encode(table.with_columns(one.alias(name))) for name in sound for one in columns]
    values += [messages.encode(table.clear()), *[json.dumps(row(0, site=6, device="z")).encode()] * 9]
    published, refused = count(write_city(f'kind = "{kind}"'), [Batch(range(len(values)), values, {}, NOW)])
    counted = [(site, rows) for _, site, _, rows in published[0] if rows]
    assert counted[-1] == ("6", 9)
    assert sum(rows for _, rows in counted) + refused.total() == len(values) - 1


def test_a_field_that_a_long_batch_has_only_after_its_first_line_counts():
    city = write_city('kind = "activity"\ncolumns = { value = ["sms", "calls"] }')
    rows = [{"time": at(0), "site": 1, "sms": 1}] * 1000
    message = "\n".join(map(json.dumps, [*rows, {**rows[0], "calls": 5}])).encode()
    assert count(city, [Batch([0], [message], {}, NOW)]) == ({0: [(0, "1", 1006, 1001)]}, {})
