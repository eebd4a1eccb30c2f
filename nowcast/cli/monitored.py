"""The options and first step of every long-running command."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from nowcast.city.file import City
    from nowcast.monitoring import Monitor

MetricsHost = Annotated[
    str, typer.Option(envvar="NOWCAST_METRICS_HOST", help="The address for /metrics, /healthz and /readyz.")
]
MetricsPort = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, help="Their port; by default the service's usual one, or else a free one."
    ),
]


def start_monitor(service: str, city: "City", host: str, port: int | None) -> "Monitor":
    from nowcast.logs import start_logs
    from nowcast.monitoring import Monitor

    start_logs(service=service, city=city.name)
    monitor = Monitor(service)
    monitor.serve(host, port)
    return monitor
