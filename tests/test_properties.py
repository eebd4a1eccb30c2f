"""Seeded property tests of counting, watermarks, the store and the message decoder."""

import json
import os
import uuid
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as some

from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from nowcast.records.messages import decode, encode
from nowcast.records.sites import load_sites
from nowcast.records.weather import WEATHER_COLUMNS, check_weather
from streams.batches import Batch
from streams.counting import PartitionCounter
from tests.support.cities import MONDAY, write_city, write_csv
from tests.support.streams import at, row

NOW = at(24 * 400)
MINUTES = some.integers(0, 59)
SITES, VALUES = some.integers(1, 6), some.integers(0, 1000)


def seeded(examples):
    """$NOWCAST_EXAMPLES asks for a longer search."""
    examples = int(os.environ.get("NOWCAST_EXAMPLES", examples))
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def count(city, values, restarts=()):
    """The total of each hour and site, and the refusals. At each of `restarts`, a new owner takes over."""
    sites, published, refused = load_sites(city), {}, Counter()
    batches = [Batch([offset], [value], {}, NOW) for offset, value in enumerate(values)]
    counter = PartitionCounter(city, sites, 0, None)
    for end in sorted({*restarts, len(batches)}):
        outcome = counter.take(batches[counter.state.offset : end], NOW)
        refused.update({offset: rows for offset, _, _, rows in outcome.refused.iter_rows()})
        published |= {one.hour - MONDAY: one.table for one in counter.take_partials()}
        counter = PartitionCounter(city, sites, 0, counter.commit()[1])
    totals = Counter()
    for hour, table in published.items():
        for site, total in table.select("site", "total").iter_rows():
            totals[hour, int(site)] += total
    return +totals, refused


@seeded(15)
@given(
    rows=some.lists(some.tuples(some.integers(0, 2), MINUTES, SITES, VALUES), min_size=1),
    cut=some.integers(0, 9),
)
def test_files_in_any_order_store_the_plain_sum_and_storing_them_again_changes_nothing(rows, cut):
    city = write_city('kind = "activity"\nslot_minutes = 15', name=uuid.uuid4().hex)
    lines = [f"{at(hour, minute)},{site},{value}" for hour, minute, site, value in rows]
    files = [write_csv(*part, path=f"{index}.csv") for index, part in enumerate([lines[:cut], lines[cut:]])]
    ingest(city, files)
    assert ingest(city, files[::-1]).hours == 0
    expected = np.zeros((3, 6))
    for hour, _, site, value in rows:
        expected[hour, site - 1] += value
    for hour in range(max(rows)[0]):  # the last one may be left running
        np.testing.assert_array_equal(
            np.nan_to_num(Frames(city).read(MONDAY + hour).values).ravel(), expected[hour]
        )


@seeded(40)
@given(
    steps=some.lists(
        some.tuples(some.integers(0, 20), some.integers(0, 120), SITES, VALUES), min_size=10, max_size=80
    ),
    restarts=some.sets(some.integers(1, 80), max_size=3),
)
def test_records_within_the_allowed_lateness_all_count_once_through_any_restarts(steps, restarts):
    clock, values, expected = 120, [], Counter()
    for advance, delay, site, value in steps:
        clock += advance
        values.append(json.dumps(row(0, clock - delay, site, value)).encode())
        expected[(clock - delay) // 60, site] += value
    assert count(write_city(), values, {min(one, len(values)) for one in restarts}) == (+expected, {})


_TABLE = pl.DataFrame(
    [row(5, minute, 2, device="d", lon=9.0, lat=45.2, temperature_c=4.5) for minute in range(3)]
)
_SOUND = [encode(_TABLE), _TABLE.write_ipc(None).getvalue(), _TABLE.write_ndjson().encode() * 100]
_ANY_JSON = some.recursive(
    some.none()
    | some.booleans()
    | some.integers()
    | some.floats()
    | some.text()
    | some.sampled_from([at(5), 2, "end-of-replay"]),
    lambda inner: some.lists(inner, max_size=2) | some.dictionaries(some.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)
_ODD_OBJECTS = some.dictionaries(
    some.sampled_from([*_TABLE.columns, "nowcast", "until", "station", "issued", "precipitation_type"]),
    _ANY_JSON,
)


@some.composite
def damaged(draw):
    message = bytearray(draw(some.sampled_from(_SOUND)))
    for _ in range(draw(some.integers(1, 4))):
        message[draw(some.integers(0, len(message) - 1))] = draw(some.integers(0, 255))
    return bytes(message[: draw(some.none() | some.integers(0, len(message)))])


_NOISE = some.lists(
    damaged() | some.binary() | _ODD_OBJECTS.map(lambda odd: json.dumps(odd).encode()), max_size=4
)


@pytest.mark.parametrize("kind", ["activity", "events"])
@seeded(100)
@given(noise=_NOISE)
def test_no_message_stops_the_decoder_or_spoils_its_neighbours(kind, noise):
    good = [json.dumps(row(4, minute, 6, device=str(minute))).encode() for minute in range(10)]
    totals, refused = count(write_city(f'kind = "{kind}"'), [*good, *noise])
    assert totals[4, 6] >= 10
    assert min(refused, default=10) >= 10


@seeded(50)
@given(noise=_NOISE)
def test_no_message_stops_the_weather_or_spoils_its_neighbours(noise):
    good = json.dumps({"time": at(4), "temperature_c": 7}).encode()
    checked = pl.concat(
        check_weather(rows, "Europe/Rome", NOW).with_columns(rows["message"])
        for rows in decode([good, *noise], WEATHER_COLUMNS).tables
    )
    assert checked.filter(message=0).select("time", "temperature_c", "reason").rows() == [(at(4), 7, None)]
