"""The city file's sections on what comes in."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from nowcast.city.section import ExistingFile, Section

Unit = Literal["activity", "devices", "people"]


def _as_list(names: object) -> object:
    return [names] if isinstance(names, str) else names


class Columns(Section):
    """The feed's own column names."""

    time: str = "time"
    site: str = "site"
    value: Annotated[tuple[str, ...], BeforeValidator(_as_list), Field(min_length=1)] = ("value",)


class Signalling(Section):
    kind: Literal["activity", "presence"]
    sites: ExistingFile | None = None
    site_id: str = "site"
    columns: Columns = Columns()
    format: Literal["telecom-italia"] | None = None
    slot_minutes: int = 60

    @field_validator("slot_minutes")
    @classmethod
    def _divides_the_hour(cls, minutes: int) -> int:
        if minutes < 5 or 60 % minutes:
            raise ValueError("must be 5, 6, 10, 12, 15, 20, 30 or 60")
        return minutes

    @property
    def unit(self) -> Unit:
        return "activity" if self.kind == "activity" else "people"


class Kafka(Section):
    bootstrap: str = "127.0.0.1:9092"
    partitions: int = Field(default=3, ge=1)
    lateness_minutes: int = Field(default=120, ge=0)


class Weather(Section):
    """Where weather comes from."""
