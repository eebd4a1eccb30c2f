from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from nowcast.city.calendar import Calendar
from nowcast.hours import hour_of

ROME = Calendar("Europe/Rome", "IT")


def local(*fields):
    return np.array([hour_of(datetime(*fields, tzinfo=ZoneInfo("Europe/Rome")))])


@pytest.mark.parametrize(
    ("after", "before"), [((2024, 4, 2, 9), (2024, 3, 26, 9)), ((2024, 10, 29, 9), (2024, 10, 22, 9))]
)
def test_the_same_hour_last_week_is_local_time_across_a_clock_change(after, before):
    assert ROME.days_before(local(*after), 7) == local(*before)


def test_holidays_and_weekends_are_days_off_from_local_midnight():
    hours = np.concatenate([local(2013, 10, 31, 23), local(2013, 11, 1, 0), local(2013, 11, 2, 12)])
    assert ROME.is_holiday(hours).tolist() == [False, True, False]
    assert ROME.is_day_off(hours).tolist() == [False, True, True]
    assert ROME.weekday(hours).tolist() == [3, 4, 5]
