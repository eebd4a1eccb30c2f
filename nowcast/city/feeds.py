"""The city file's sections on what comes in."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from nowcast.city.section import ExistingFile, Section

Unit = Literal["activity", "devices", "people"]
_UNITS: dict[str, Unit] = {"events": "devices", "activity": "activity", "presence": "people"}


def _as_list(names: object) -> object:
    return [names] if isinstance(names, str) else names


class Columns(Section):
    """The feed's own column names."""

    time: str = "time"
    site: str = "site"
    lon: str = "lon"
    lat: str = "lat"
    device: str = "device"
    value: Annotated[tuple[str, ...], BeforeValidator(_as_list), Field(min_length=1)] = ("value",)


class Masts(Section):
    """How a mast's count is spread over the grid."""

    range_m: float = Field(default=1000, gt=0, le=35_000)
    bandwidth_m: float = Field(default=150, ge=0, le=5000)


class Signalling(Section):
    kind: Literal["events", "activity", "presence"]
    sites: ExistingFile | None = None
    site_id: str = "site"
    columns: Columns = Columns()
    format: Literal["telecom-italia"] | None = None
    slot_minutes: int = 60
    masts: Masts = Masts()

    @model_validator(mode="before")
    @classmethod
    def _events_have_short_slots(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and settings.get("kind") == "events":
            return {"slot_minutes": 10, **settings}
        return settings

    @field_validator("slot_minutes")
    @classmethod
    def _divides_the_hour(cls, minutes: int) -> int:
        if minutes < 5 or 60 % minutes:
            raise ValueError("must be 5, 6, 10, 12, 15, 20, 30 or 60")
        return minutes

    @model_validator(mode="after")
    def _format_fits_the_kind(self) -> Self:
        if self.format and self.kind == "events":
            raise ValueError(f'{self.format} files name no devices; set kind = "activity"')
        return self

    @property
    def unit(self) -> Unit:
        return _UNITS[self.kind]


class Kafka(Section):
    bootstrap: str = Field(
        default_factory=lambda: os.environ.get("NOWCAST_KAFKA_BOOTSTRAP") or "127.0.0.1:9092"
    )
    partitions: int = Field(default=3, ge=1, le=256)
    lateness_minutes: int = Field(default=120, ge=0, le=2 * 24 * 60)
    idle_seconds: float = Field(default=30, gt=0)
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    ca_file: ExistingFile | None = None
    cert_file: ExistingFile | None = None
    key_file: ExistingFile | None = None

    @field_validator("bootstrap")
    @classmethod
    def _is_hosts_and_ports(cls, brokers: str) -> str:
        addresses = [address.strip() for address in brokers.split(",")]
        if any(mark in brokers for mark in "/@") or not all(
            address.rpartition(":")[2].isdecimal() for address in addresses
        ):
            raise ValueError("write each broker as host:port, with commas between them")
        return ",".join(addresses)

    @model_validator(mode="after")
    def _uses_its_security_settings(self) -> Self:
        if (self.ca_file or self.cert_file or self.key_file) and "SSL" not in self.security_protocol:
            raise ValueError('certificates need security_protocol = "SSL" or "SASL_SSL"')
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs its certificate in cert_file")
        if "sasl_mechanism" in self.model_fields_set and "SASL" not in self.security_protocol:
            raise ValueError('sasl_mechanism needs security_protocol = "SASL_SSL" or "SASL_PLAINTEXT"')
        return self


class Weather(Section):
    """Where live weather comes from. Without a URL, nothing is fetched."""

    open_meteo_url: str | None = Field(default=None, pattern=r"^https?://")
    poll_minutes: float = Field(default=30, gt=0)
