"""A sign of life during a long job."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from nowcast.progress import Report, unreported


@contextmanager
def progress_bar(first_stage: str = "Starting") -> Iterator[Report]:
    """Shown on a terminal only. What is printed meanwhile goes above it."""
    if not sys.stderr.isatty():
        yield unreported
        return
    from rich import console, progress

    columns = "{task.description}", progress.BarColumn(), "{task.fields[count]}", progress.TimeElapsedColumn()
    with progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(first_stage, total=None, count="")

        def report(stage: str, done: int, total: int | None) -> None:
            count = f"{done:,} of {total:,}" if total else f"{done:,}"
            # Just short of the total, as a task that has once reached it stops its clock.
            bar.update(task, description=stage, completed=done - 0.5, total=total, count=count)

        yield report
