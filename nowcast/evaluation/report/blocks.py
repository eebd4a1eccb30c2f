"""What a section of the report is made of: paragraphs, tables and charts."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.h_pad": 0.08,
    "legend.frameon": False,
    "text.parse_math": False,  # names come from users' files
    "svg.fonttype": "none",  # the browser draws the text, as its fonts cover every script
    "svg.hashsalt": "nowcast",  # the same data gives the same file
}
BLUE, ORANGE = "#1f6fb2", "#d9730d"
_WIDTH_INCHES = 10


class NoData(Exception):
    """A section cannot be made. The message says what it lacks."""


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]


@dataclass(frozen=True)
class Chart:
    figure: Figure
    description: str

    @property
    def url(self) -> str:
        picture = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            self.figure.savefig(picture, format="svg", dpi=130, metadata={"Creator": None, "Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"


Blocks = Iterator[str | Table | Chart]


def panels(count: int, across: int, height_inches: float = 3) -> tuple[Figure, list[Any]]:
    """A figure as wide as the page, with `count` axes in rows of `across`."""
    rows = -(-count // across)
    figure = Figure(figsize=(_WIDTH_INCHES, rows * height_inches), layout="constrained")
    return figure, [figure.add_subplot(rows, across, index + 1) for index in range(count)]


def label(name: str) -> str:
    return name.removeprefix("landuse_").replace("_", " ")
