import numpy as np

from nowcast.feed.remembered import RememberedFrames
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from nowcast.hours import time_of
from tests.support.cities import MONDAY, write_city, write_csv


def test_frames_are_remembered_until_their_counts_change():
    city, hours = write_city(), range(MONDAY, MONDAY + 4)

    def store(values):
        rows = (f"{time_of(MONDAY + hour).isoformat()},1,{value}" for hour, value in values.items())
        ingest(city, [write_csv(*rows)], replace=True)

    store({0: 10, 1: 11, 3: 13})
    frames = RememberedFrames(city)
    before = list(frames.span(hours))
    store({1: 21, 2: 22})
    after = list(frames.span(hours))

    assert after[0].slots is before[0].slots
    np.testing.assert_array_equal([frame.values[0, 0] for frame in before], [10, 11, np.nan, 13])
    np.testing.assert_array_equal(
        [one.slots for one in after], [one.slots for one in Frames(city).span(hours)]
    )
