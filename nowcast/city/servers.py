"""The city file's section on the servers around the service."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from nowcast.city.section import Section


def check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("give a whole address that starts with http:// or https://")
    return url


Url = Annotated[Annotated[str, AfterValidator(check_url)] | None, Field(repr=False)]  # may hold a login
Port = Annotated[int, Field(ge=1, le=65535)]


class Ports(Section):
    """Where `up` listens, on loopback."""

    web: Port = 8000
    kafka: Port = 9092
    mlflow: Port = 5000
    airflow: Port = 8080
    # Installing Debian's packages starts copies of these two on their usual ports, 9090 and 9093.
    prometheus: Port = 9490
    alertmanager: Port = 9493
    aggregator_metrics: Port = 9461
    assembler_metrics: Port = 9462
    worker_metrics: Port = 9464
    web_metrics: Port = 9465

    @model_validator(mode="after")
    def _differ(self) -> Self:
        users: dict[int, str] = {}
        for name, port in self:
            if users.setdefault(port, name) != name:
                raise ValueError(f"{users[port]} and {name} both have port {port}; change one")
        return self


class Servers(Section):
    """Servers that exist already. `up` starts its own for each that is not named."""

    mlflow: Url = None
    airflow: Url = None
    prometheus: Url = None
    alertmanager: Url = None
    webhook: Url = None
    ports: Ports = Ports()
