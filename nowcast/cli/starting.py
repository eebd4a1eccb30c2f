"""Starting the whole stack on one machine."""

import typer

app = typer.Typer()
