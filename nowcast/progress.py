"""How a long job tells its caller where it stands."""

from collections.abc import Callable

Report = Callable[[str, int, int | None], None]  # what is being done, how much of it is, and out of how much


def unreported(stage: str, done: int, total: int | None) -> None:
    pass
