"""The factors that turn a feed's counts into people."""

from dataclasses import asdict, dataclass

import numpy as np
import orjson

from nowcast.arrays import Floats
from nowcast.city.calendar import Calendar
from nowcast.city.file import City
from nowcast.frames.files import Files
from nowcast.hours import DAY_HOURS

_NAME = "calibration.json"


@dataclass(frozen=True)
class Calibration:
    """People per count, for each local hour of the day."""

    workday: list[float]
    day_off: list[float]

    def factors(self, calendar: Calendar, hours: range) -> Floats:
        index = np.array(hours, np.int64)
        table = np.array([self.workday, self.day_off])
        return np.asarray(table[calendar.is_day_off(index).astype(int), calendar.hour_of_day(index)])

    def save(self, files: Files) -> None:
        files.write(_NAME, orjson.dumps(asdict(self), option=orjson.OPT_INDENT_2))


def load_calibration(city: City, files: Files) -> Calibration | None:
    """None where the city asks for none, or `calibrate` has not yet fitted its residents."""
    if factor := city.people.factor:
        return Calibration([factor] * DAY_HOURS, [factor] * DAY_HOURS)
    if city.people.residents and (content := files.read(_NAME)):
        return Calibration(**orjson.loads(content))
    return None
