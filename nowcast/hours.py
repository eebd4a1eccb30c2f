"""Time inside the program: an hour is a whole number of hours since 1970-01-01 UTC."""

from datetime import UTC, datetime

HOUR_MS = 3_600_000
MINUTE_MS = 60_000
DAY_HOURS = 24
WEEK_HOURS = 168


def time_of(hour: int, minutes: int = 0) -> datetime:
    return datetime.fromtimestamp(hour * 3600 + minutes * 60, UTC)


def hour_of(time: datetime) -> int:
    """The hour that holds `time`, which must have an offset."""
    return int(time.timestamp() // 3600)
