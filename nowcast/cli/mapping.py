"""Commands for the city's map, and for explaining forecasts."""

import typer

app = typer.Typer()
