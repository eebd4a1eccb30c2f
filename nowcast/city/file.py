"""The city file: one TOML file that says everything about a city."""

import tomllib
import zoneinfo
from pathlib import Path

from pydantic import ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from nowcast.city.feeds import Kafka, Signalling, Weather
from nowcast.city.grid import Grid
from nowcast.city.layers import Context
from nowcast.city.operations import Drift, Events, Promotion, Retention, Training
from nowcast.city.publishing import People, Privacy, Web, Zones
from nowcast.city.section import Section, beside_city_file
from nowcast.city.servers import Servers
from nowcast.errors import NowcastError
from nowcast.home import home


class City(Section):
    name: str
    timezone: str
    country: str | None = None
    simulated: bool = False
    store: str | None = None
    grid: Grid
    signalling: Signalling
    kafka: Kafka = Kafka()
    privacy: Privacy = Privacy()
    weather: Weather = Weather()
    people: People = People()
    zones: Zones = Zones()
    web: Web = Web()
    context: Context = Context()
    training: Training = Training()
    promotion: Promotion = Promotion()
    retention: Retention = Retention()
    drift: Drift = Drift()
    events: Events = Events()
    servers: Servers = Servers()

    @field_validator("name")
    @classmethod
    def _is_safe_in_paths_and_topics(cls, name: str) -> str:
        if not (name.isascii() and name.replace("-", "").replace("_", "").isalnum() and len(name) <= 64):
            raise ValueError("use up to 64 ASCII letters, digits, '-' and '_'")
        return name

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            zoneinfo.ZoneInfo(name)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not an IANA zone; use a name such as 'Europe/Rome'") from None
        return name

    @field_validator("country")
    @classmethod
    def _has_holidays(cls, code: str) -> str:
        import holidays

        if not (code.isalpha() and code.upper() in holidays.registry.EntityLoader.get_country_codes()):
            raise ValueError(f"no holidays are known for {code!r}; use an ISO code such as 'IT'")
        return code.upper()

    @field_validator("store")
    @classmethod
    def _is_a_url_or_folder(cls, place: str, info: ValidationInfo) -> str:
        return place if "://" in place else str(beside_city_file(Path(place), info))

    @property
    def folder(self) -> Path:
        """This city's state on this machine."""
        path = home() / self.name
        path.mkdir(exist_ok=True)
        return path


def load_city(path: Path) -> City:
    try:
        return parse_city(path.read_text(encoding="utf-8-sig"), path)
    except FileNotFoundError:
        raise NowcastError(
            f"There is no city file {path}; name yours with -c, or run `nowcast init`."
        ) from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise NowcastError(f"{path} is not valid UTF-8 TOML: {error}. Correct it there.") from None


def parse_city(text: str, path: Path) -> City:
    try:
        return City.model_validate(tomllib.loads(text), context={"folder": path.parent})
    except ValidationError as error:
        raise NowcastError(f"{path}: {'; '.join(map(_describe, error.errors()))}.") from None


def _describe(problem: ErrorDetails) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key} (correct its spelling or remove it)"
    if problem["type"] == "missing":
        return f"{key} is missing (add it)"
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}"
