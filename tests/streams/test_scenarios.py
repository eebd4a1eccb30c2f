"""An operator's feed misbehaves, on a real broker."""

import json
import os
import time
from pathlib import Path
from unittest import mock

import kafka
import numpy as np
import polars as pl
import pytest

from nowcast.frames.ingest import ingest
from nowcast.frames.store import Store
from nowcast.records.messages import encode
from streams.replay import replay
from tests.support.cities import MONDAY, write_csv
from tests.support.streams import at, row

TEN_MINUTES = 'kind = "activity"\nslot_minutes = 10'


def lines(records):
    return "\n".join(map(json.dumps, records)).encode()


def reason_series(service):
    samples = (sample for family in service.monitor.registry.collect() for sample in family.samples)
    return {sample.labels["reason"] for sample in samples if "reason" in sample.labels}


def test_a_stamp_far_ahead_is_rejected_and_closes_nothing(pipeline):
    city = pipeline()
    good = [row(10, minute) for minute in range(10)]
    tomorrow = {**row(0), "time": time.time() + 86_400}
    city.send(row(10 + 24), *good, row(10 + 24 * 365), *good, tomorrow, *good)
    city.run_until(
        lambda: city.metric("records_rejected_total", reason="stamped far from the other rows") == 2
    )
    assert city.rejected(3) == {"stamped far from the other rows": 2, "stamped in the future": 1}
    assert not Store(city.city).counts.closed_hours()
    city.end()
    assert city.closed(10).values[0, 0] == 30
    assert Store(city.city).counts.closed_hours() == range(MONDAY + 10, MONDAY + 11)


def test_a_feed_that_stops_for_two_days_leaves_missing_hours(pipeline):
    city = pipeline()
    city.send(*(row(hour, minute) for hour in (10, 58) for minute in range(12)))
    city.end()
    assert city.closed(58).values[0, 0] == city.frame(10).values[0, 0] == 12
    assert "missing" in city.frame(30).flags
    assert not city.rejected()


def test_a_silent_partition_gives_a_partial_hour_that_is_revised(pipeline):
    city = pipeline(TEN_MINUTES, "partitions = 4\nidle_seconds = 1")  # the fourth never has a record

    def send(partition, minutes):
        city.send(*(row(10, minute, site=partition + 1) for minute in minutes), partition=partition)

    for partition, last in enumerate([70, 70, 20]):
        send(partition, range(last))
    frame = city.closed(10)
    assert (frame.flags, frame.values[0].tolist()) == (("raw", "partial"), [60, 60, 20])
    assert city.metric("frame_completeness_ratio") < 1
    send(2, range(20, 70))
    city.run_until(lambda: "partial" not in city.frame(10).flags)
    assert city.frame(10).values[0].tolist() == [60, 60, 60]
    said = [one for one in city.messages("frames") if one["time"][11:13] == "10" and one["minutes"] == 60]
    assert (said[0]["revision"], said[0]["flags"], said[-1]["flags"]) == (0, ["partial"], [])


def test_a_late_record_revises_the_whole_frame_until_the_hour_is_sealed(pipeline):
    city = pipeline()
    city.send(*(row(10, minute, site=site) for minute in range(0, 75, 5) for site in (1, 2, 3)))
    assert city.closed(10).values[0].tolist() == [12, 12, 12]
    city.send(row(10, 30, site=2, value=5))
    assert city.closed(10, revision=1).values[0].tolist() == [12, 17, 12]
    city.send(*(row(13, minute) for minute in range(10)), row(10, 30, site=2, value=100))
    city.closed(11)
    assert (city.rejected(1), city.metric("records_late_total")) == ({"late": 1}, 1)
    frames = [
        (one["revision"], one["value"][0]) for one in city.messages("frames") if one["time"][11:13] == "10"
    ]
    assert frames == [(0, [12, 12, 12]), (1, [12, 17, 12])]


def test_the_running_hour_is_published_as_each_slot_completes(pipeline):
    city = pipeline(TEN_MINUTES)
    for slot in (1, 2):
        city.send(*(row(10, slot * 10 - 5 + minute) for minute in range(10)))
        city.run_until(
            lambda slot=slot: (
                city.metric("records_total") == slot * 10 and city.frame(10).minutes == slot * 10
            )
        )
    assert [(one["minutes"], one["value"][0][0]) for one in city.messages("frames")] == [(10, 5), (20, 15)]
    assert not Store(city.city).counts.closed_hours()


def test_only_bad_rows_are_rejected_each_with_a_reason_and_a_pointer(pipeline):
    city = pipeline()
    series = reason_series(city.aggregator)
    batch = [row(10, site=2)] * 9_999
    bad_values = [row(10, value=value) for value in (float("nan"), float("inf"), -1, True)]
    city.send(None, key=b"tombstone")
    city.send(b"\xff\xfe", b"[1, 2]", b"\xff\xff\xff\xff junk", *bad_values)
    city.send(lines([*batch[:500], row(10, site=99), *batch[500:]]), lines(batch) + b"\n{oops")
    city.send(encode(pl.DataFrame([*batch, row(10, value=-1)])), json.dumps(row(10), indent=2).encode())
    city.end()
    assert city.closed(10).values[0, :2].tolist() == [1, 3 * 9_999]
    letters = city.messages("dead-letters")
    assert {one["offset"]: one["reason"] for one in letters} == dict(
        enumerate(
            ["empty message", "not valid UTF-8", "not a JSON object", "not valid Arrow IPC"]
            + ["value is not a finite number"] * 2
            + [
                "negative value",
                "value is not a finite number",
                "unknown site",
                "not valid JSON",
                "negative value",
            ]
        )
    )
    assert {(one["topic"], one["partition"], one["rows"]) for one in letters} == {
        (city.topics.topic("signalling"), 0, 1)
    }
    assert [one.offset for one in city.aggregator._committed.values()] == [13]
    assert reason_series(city.aggregator) == series


def test_devices_count_once_and_their_ids_stay_in_the_input_topic(pipeline, home, capfd):
    city = pipeline('kind = "events"', "partitions = 3")
    for number in range(60):
        device = f"imsi-22201{number:05}"
        sightings = [
            {"time": at(10, minute), "site": site, "device": device} for minute, site in [(50, 2), (5, 1)]
        ]
        city.send(
            *sightings,
            {"time": "soon", "site": device, "device": device},
            partition=None,
            key=device.encode(),
        )
    city.end()
    frame = city.closed(10)
    assert (frame.unit, frame.slots[0, 0, :2].tolist(), frame.values[0, :2].tolist()) == (
        "devices",
        [60, 0],
        [0, 60],
    )
    assert city.rejected() == {"unreadable time": 60}
    written = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    written += [pl.read_parquet(path).write_json().encode() for path in home.rglob("counts/*/*.parquet")]
    for topic in ("partials", "frames", "dead-letters"):
        written += [message.value for message in city.broker.read(city.topics.topic(topic))]
    assert not any(b"imsi" in content for content in [*written, "".join(capfd.readouterr()).encode()])


def test_devices_on_several_partitions_are_a_loud_error_and_no_double_count(pipeline, capfd):
    city = pipeline('kind = "events"', "partitions = 2")
    for partition in (0, 1):
        city.send(
            lines({"time": at(10), "site": 1, "device": number} for number in range(50)), partition=partition
        )
    city.end()
    frame = city.closed(10)
    assert "split-devices" in frame.flags
    assert np.isnan(frame.values).all()
    assert city.metric("misplaced_devices_total") == 50
    assert "Key messages by device" in "".join(capfd.readouterr())


def test_a_repeated_id_is_dropped_across_a_restart_and_a_repeated_row_is_not(pipeline):
    city = pipeline('kind = "activity"\ncolumns = { site = "cell", value = ["sms", "calls"] }')
    own_names = {"time": at(10), "cell": 1, "sms": 2, "calls": 3}
    city.send(*[row(10)] * 6, own_names)
    city.send(row(10, value=100), headers=[("id", b"a")])
    city.run_until(lambda: city.aggregator._committed and city.metric("messages_total") == 8)
    city.start()
    city.send(row(10, value=100), headers=[("id", b"a")])
    city.end()
    assert city.closed(10).values[0, 0] == 111


def test_replays_repeat_harmlessly_and_take_up_where_the_last_one_ended(pipeline):
    city = pipeline(TEN_MINUTES, "partitions = 3")
    rows = [f"{at(0, minute)},{site},1" for minute in range(240) for site in range(1, 7)]
    first = write_csv(*rows[: 150 * 6], f"{at(24 * 365)},1,1", path="first.csv")
    loaded = replay(city.city, [first])
    assert (loaded.rejected, "stays open" in loaded.notes[0]) == (
        {"stamped far from the other rows": 1},
        True,
    )
    city.run_until(lambda: city.frame(2).minutes == 30)
    assert "are sealed" in replay(city.city, [first]).notes[0]
    replay(city.city, [write_csv(*rows[150 * 6 :], path="second.csv")])
    city.closed(3)
    assert [(city.frame(hour).values.tolist(), city.frame(hour).revision) for hour in range(4)] == [
        ([[60] * 3] * 2, 0)
    ] * 4
    assert not Store(city.city).files.names("partials")


def test_a_replay_that_was_interrupted_is_completed_by_the_next(pipeline):
    def press_ctrl_c(stage, done, _total):
        if (stage, done) == ("Sending hours", 5):
            raise KeyboardInterrupt

    city = pipeline(kafka="partitions = 3")
    feed = write_csv(*(f"{at(0, minute)},{site},1" for minute in range(0, 480, 5) for site in range(1, 7)))
    with pytest.raises(KeyboardInterrupt):
        replay(city.city, [feed], report=press_ctrl_c)
    city.closed(3)
    replay(city.city, [feed])
    city.closed(7)
    assert [city.frame(hour).values.tolist() for hour in range(8)] == [[[12] * 3] * 2] * 8


def test_the_stream_fills_in_around_what_files_stored(pipeline):
    city = pipeline()
    ingest(city.city, [write_csv(f"{at(10)},1,50", f"{at(10)},2,60")])
    city.send(row(10, site=1), *[row(10, site=3)] * 9)
    city.end()
    assert city.closed(10, revision=1).values[0].tolist() == [50, 60, 9]


def test_a_changed_mast_table_is_picked_up_and_history_stays(pipeline):
    def write_masts(*masts):
        write_csv(*masts, header="site,lon,lat", path="masts.csv")
        os.utime("masts.csv", (len(masts), len(masts)))

    write_masts("old,9.0005,45.1540", "kept,9.0020,45.1540")
    city = pipeline('kind = "activity"\nsites = "masts.csv"')
    city.send(
        *(row(hour, minute, site) for hour in (9, 10) for minute in range(10) for site in ("old", "kept"))
    )
    before = city.closed(9).values
    write_masts("kept,9.0020,45.1540", "new,9.0030,45.1550", "newer,9.0010,45.1550")
    city.send(*(row(hour, 30, "new") for hour in (10, 11) for _ in range(5)))
    city.end()
    city.closed(11)
    assert [np.nansum(city.frame(hour).values) for hour in (9, 10, 11)] == pytest.approx([20, 25, 5])
    np.testing.assert_array_equal(city.frame(9).values, before)
    assert (len(list(Path(city.city.folder, "store/sites").iterdir())), city.rejected()) == (3, {})


def test_weather_comes_by_its_own_topic(pipeline):
    city = pipeline()
    observation = {"time": at(10), "temperature_c": 4, "humidity_pct": 400, "precipitation_type": "snow"}
    city.send(observation, {"time": at(11), "issued": at(9), "temperature_c": 6}, b"rain", topic="weather")
    weather, hours = Store(city.city).weather, range(MONDAY + 10, MONDAY + 12)
    city.run_until(lambda: weather.forecast(hours, at(10))[1, 0] == 6)
    np.testing.assert_array_equal(weather.observed(hours)[:, [0, 2, 7]], [[4, np.nan, 3], [np.nan] * 3])
    assert city.rejected(2) == {"impossible humidity_pct": 1, "not valid JSON": 1}


def test_a_poll_that_finds_the_broker_away_is_tried_again(pipeline):
    city = pipeline()
    city.send(row(0, value=3))
    city.run_until(lambda: city.metric("records_total") == 1)
    for service in (city.aggregator, city.assembler):
        with mock.patch.object(service.consumer, "poll", side_effect=kafka.errors.KafkaConnectionError):
            service.step()
    city.send(row(0, 30, value=4))
    city.end()
    assert city.closed(0).values[0, 0] == 7
