"""CA+LSTM: a cellular automaton whose transition rule, shared by all cells, is a Bi-LSTM."""

import torch
from torch import Tensor, nn

from nowcast.models.lessons import Columns
from nowcast.models.network import Block, Network
from nowcast.models.neural import Neural
from nowcast.models.settings import Settings

_SUMMARY = 12


class BiLstm(Block):
    """Each step holds the neighbourhood's state at one hour, and a summary of the other inputs."""

    def __init__(self, settings: Settings, columns: Columns) -> None:
        super().__init__()
        self.width = 2 * settings.hidden
        self.summary = nn.Linear(len(columns.names) - columns.steps * columns.channels, _SUMMARY)
        self.lstm = nn.LSTM(columns.channels + _SUMMARY, settings.hidden, settings.layers, bidirectional=True)

    def forward(self, steps: Tensor, still: Tensor) -> Tensor:
        summary = self.summary(still).expand(steps.shape[1], -1, -1)
        _, (state, _) = self.lstm(torch.cat([steps.transpose(0, 1), summary], -1))
        return torch.cat([state[-2], state[-1]], -1)


class CaLstm(Neural):
    def build(self, columns: Columns, cells: int) -> Network:
        return Network(self.settings, columns, cells, over_time=BiLstm(self.settings, columns))
