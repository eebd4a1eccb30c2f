"""CA+CNN: the transition rule is a stack of 3 x 3 convolutions, with the past hours as channels."""

from itertools import pairwise

from torch import Tensor, nn

from nowcast.models.lessons import Columns
from nowcast.models.network import Block, Network
from nowcast.models.neural import Neural
from nowcast.models.settings import Settings


class Convolutions(Block):
    def __init__(self, settings: Settings, columns: Columns) -> None:
        super().__init__()
        self.width = settings.hidden
        widths = [columns.steps * columns.channels] + [settings.hidden] * settings.layers
        layers = ((nn.Conv2d(before, after, 3, padding=1), nn.SiLU()) for before, after in pairwise(widths))
        self.stack = nn.Sequential(*(module for layer in layers for module in layer))

    def forward(self, steps: Tensor) -> Tensor:
        maps: Tensor = self.stack(steps.flatten(-2).movedim(-1, 1))
        return maps.movedim(1, -1)


class CaCnn(Neural):
    on_tiles = True

    def build(self, columns: Columns, cells: int) -> Network:
        return Network(self.settings, columns, cells, over_space=Convolutions(self.settings, columns))
