"""The `nowcast` command."""

import atexit
import gc
import sys

import typer

from nowcast.cli import (
    demo,
    evaluating,
    explaining,
    founding,
    loading,
    mapping,
    operating,
    publishing,
    starting,
    streaming,
)
from nowcast.cli.interrupts import repeat_dropped_interrupt
from nowcast.errors import NowcastError

app = typer.Typer(
    help="Tells a city where its people will be in the next hour.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for commands in (
    *(demo, founding, starting, loading, operating, publishing),
    *(evaluating, mapping, explaining, streaming),
):
    app.add_typer(commands.app)


def _skip_last_collection() -> None:
    # Training imports triton, which would print a page on the objects that were left.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    gc.set_threshold(50_000)  # large imports spend a tenth of their time in the collector
    atexit.register(_skip_last_collection)
    sys.unraisablehook = repeat_dropped_interrupt
    try:
        app()
    except (NowcastError, OSError) as error:
        sys.exit(f"nowcast: {error}")
