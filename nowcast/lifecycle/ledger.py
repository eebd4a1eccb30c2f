"""What the worker found, kept in the store for `status`, the API and the DAGs to read."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from nowcast.errors import NowcastError
from nowcast.frames.files import Files
from nowcast.hours import hour_of, time_of
from nowcast.models.scores import Scores

_FOLDER = "live"
_HEARTBEAT = "worker.json"
_SILENCE_SECONDS = 120
Signal = Literal["signalling", "weather", "error", "coverage", "skill"]
_Record = TypeVar("_Record", bound=BaseModel)


class Finding(BaseModel):
    """One signal that drifts in one area."""

    signal: Signal
    area: str
    since: datetime  # the hour in which it fired
    last: datetime  # the latest hour in which it held
    detail: str


class Trial(BaseModel):
    """An hour's next-hour scores, on the same cells."""

    versions: tuple[str, str]  # the champion's and the challenger's
    champion: Scores
    challenger: Scores
    seasonal: Scores


class Report(BaseModel):
    """One closed hour. Without a forecast or a complete frame, it has no scores."""

    hour: int
    written: datetime | None = None
    model_version: str | None = None  # that made the next-hour forecast
    served: dict[int, Scores] = {}  # by horizon
    baselines: dict[str, Scores] = {}
    trial: Trial | None = None
    drift_since: datetime | None = None
    findings: list[Finding] = []
    readings: dict[str, list[float | None]] = {}  # per area, for later hours' drift to look back on


class Summary(BaseModel):
    """Next-hour scores over some hours."""

    hours: int
    mae: float | None
    persistence_mae: float | None
    seasonal_mae: float | None
    skill: float | None  # 1 - mae / persistence_mae
    coverage: float | None


class Standing(BaseModel):
    """Who holds the registry's aliases."""

    champion: str | None = None
    challenger: str | None = None
    pinned: bool = False
    verdict: str | None = None  # the gate's latest


class Heartbeat(BaseModel):
    time: datetime
    serving: str
    standing: Standing
    refusal: str | None = None
    registry_fault: str | None = None
    calendar_fault: str | None = None
    stopped: bool = False

    def is_alive(self, now: float) -> bool:
        return not self.stopped and now - self.time.timestamp() < _SILENCE_SECONDS


def summarise(reports: Iterable[Report]) -> Summary:
    scored = [report for report in reports if report.served.get(1, Scores()).count]
    served = sum((report.served[1] for report in scored), Scores())
    persistence, seasonal = (
        sum((report.baselines[name] for report in scored), Scores()).mae
        for name in ("persistence", "seasonal")
    )
    return Summary(
        hours=len(scored),
        mae=served.mae,
        persistence_mae=persistence,
        seasonal_mae=seasonal,
        skill=1 - served.mae / persistence if persistence and served.mae is not None else None,
        coverage=served.coverage,
    )


class Ledger:
    def __init__(self, files: Files) -> None:
        self._files = files

    def write(self, report: Report) -> None:
        self._files.write(_name(report.hour), report.model_dump_json().encode())

    def read(self, hour: int) -> Report | None:
        return self._read(_name(hour), Report)

    def span(self, hours: range) -> list[Report]:
        return [report for hour in hours if (report := self.read(hour))]

    def latest(self) -> Report | None:
        for day in reversed(self._files.names(_FOLDER)):
            for name in reversed(self._files.names(f"{_FOLDER}/{day}")):
                time = datetime.strptime(f"{day} {name}", "%Y-%m-%d %H.json")
                return self.read(hour_of(time.replace(tzinfo=UTC)))
        return None

    def delete_before(self, hour: int) -> None:
        self._files.delete_days_before(_FOLDER, hour)

    def beat(self, heartbeat: Heartbeat) -> None:
        self._files.write(_HEARTBEAT, heartbeat.model_dump_json().encode())

    def heartbeat(self) -> Heartbeat | None:
        return self._read(_HEARTBEAT, Heartbeat)

    def _read(self, name: str, kind: type[_Record]) -> _Record | None:
        content = self._files.read(name)
        try:
            return None if content is None else kind.model_validate_json(content)
        except ValidationError:
            raise NowcastError(f"{name} in the store is damaged; delete it.") from None


def _name(hour: int) -> str:
    return f"{_FOLDER}/{time_of(hour):%Y-%m-%d/%H}.json"
