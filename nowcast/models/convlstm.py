"""ConvLSTM: an LSTM whose gates are 3 x 3 convolutions over the grid (Shi et al. 2015)."""

import torch
from torch import Tensor, nn

from nowcast.models.lessons import Columns
from nowcast.models.network import Block, Network
from nowcast.models.neural import Neural
from nowcast.models.settings import Settings


class ConvLstmLayer(nn.Module):
    """The peepholes have one weight per filter, so that the layer fits a grid of any size."""

    def __init__(self, channels: int, filters: int, recurrent_dropout: float) -> None:
        super().__init__()
        self.from_input = nn.Conv2d(channels, 4 * filters, 3, padding=1)
        self.from_state = nn.Conv2d(filters, 4 * filters, 3, padding=1, bias=False)
        self.peepholes = nn.Parameter(torch.zeros(3, filters, 1, 1))
        self.dropout = nn.Dropout(recurrent_dropout)

    def forward(self, frames: Tensor) -> Tensor:
        """From (steps, tiles, channels, rows, cols) to the state after each step, shaped likewise."""
        driven = self.from_input(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])
        memory = torch.zeros_like(driven[0].chunk(4, 1)[0])
        kept = self.dropout(torch.ones_like(memory))  # one mask for the whole sequence
        states: list[Tensor] = []
        for gates in driven:
            if states:
                gates = gates + self.from_state(states[-1] * kept)
            enter, forget, new, leave = gates.chunk(4, 1)
            enter = torch.sigmoid(enter + self.peepholes[0] * memory)
            forget = torch.sigmoid(forget + self.peepholes[1] * memory)
            memory = forget * memory + enter * torch.tanh(new)
            states.append(torch.sigmoid(leave + self.peepholes[2] * memory) * torch.tanh(memory))
        return torch.stack(states)


class ConvLstmStack(Block):
    def __init__(self, settings: Settings, columns: Columns) -> None:
        super().__init__()
        self.width = settings.hidden
        inputs = [columns.channels] + [settings.hidden] * (settings.layers - 1)
        self.stack = nn.Sequential(
            *(ConvLstmLayer(one, self.width, settings.recurrent_dropout) for one in inputs)
        )

    def forward(self, steps: Tensor) -> Tensor:
        states: Tensor = self.stack(steps.permute(3, 0, 4, 1, 2))
        return states[-1].movedim(1, -1)


class ConvLstm(Neural):
    on_tiles = True

    def build(self, columns: Columns, cells: int) -> Network:
        return Network(self.settings, columns, cells, over_space=ConvLstmStack(self.settings, columns))
