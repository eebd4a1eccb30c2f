"""What tells one model from another of the same code: a served one from the paper's, say."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Settings:
    """The defaults are those of the served models."""

    # A paper's model reads the frames themselves; a served one, their departure from the usual.
    paper: bool = False
    steps: int = 4  # past hours in the sequence; 0 chooses them from the autocorrelation
    radius: int = 2  # of the neighbourhood; 0 leaves the cell on its own
    neighbourhood: Literal["diamond", "moore"] = "diamond"
    context: bool = True  # time, place, weather and map layers
    day_before: bool = False  # each step of a paper's model also carries a frame of the day before
    district: int = 1  # side of the block of cells that is generated as one, each cell on its own scale

    hidden: int = 16  # units or filters of each recurrent or convolutional layer
    layers: int = 1
    head: tuple[int, ...] = (96, 48)  # widths of the dense layers before the output
    embedding: int = 12  # numbers learnt for each cell
    recurrent_dropout: float = 0.0
    conditional: bool = True  # False is the GAN's noise-only control

    loss: Literal["absolute", "squared"] = "absolute"
    updates: int = 5000  # the most gradient steps, or trees
    batch: int = 512  # cells in a step
    rate: float = 3e-3
    seed: int = 0
