"""One network for all neural families: a block over space, a block over time, and dense layers."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from nowcast.models.lessons import Columns
from nowcast.models.settings import Settings


class Block(nn.Module):
    width: int  # of its output


class Network(nn.Module):
    """`describe` adds what is known about a cell's place to its inputs; `forward` reads such rows."""

    mean: Tensor
    gain: Tensor
    jitter: Tensor
    reach: Tensor
    scarcity: Tensor

    def __init__(
        self,
        settings: Settings,
        columns: Columns,
        cells: int,
        over_space: Block | None = None,
        over_time: Block | None = None,
        outputs: int = 1,
    ) -> None:
        super().__init__()
        self.settings, self.columns = settings, columns
        self.over_space, self.over_time = over_space, over_time
        self.place = nn.Parameter(0.1 * torch.randn(cells, settings.embedding))
        inputs = len(columns.names)
        self._sequence = columns.steps * columns.channels
        # In the papers' models, the dense layers see the past only through a block, where there is one.
        self._skipped = self._sequence if settings.paper and (over_space or over_time) else 0
        blocks = sum(block.width for block in (over_space, over_time) if block)
        widths = [inputs - self._skipped + settings.embedding + blocks, *settings.head]
        hidden = [module for pair in pairwise(widths) for module in (nn.Linear(*pair), nn.SiLU())]
        last = nn.Linear(widths[-1], outputs)
        if not settings.paper:  # start from the linear forecast
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)
        self.head = nn.Sequential(*hidden, last)
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("gain", torch.ones(inputs))
        self.register_buffer("jitter", torch.zeros(inputs))
        self.register_buffer("reach", torch.ones(()))  # the size of a typical output
        self.register_buffer("scarcity", torch.zeros(()))  # of training hours: how hard to regularise

    def fit_scales(self, rows: Tensor) -> None:
        """An input that never varied in training is shut off: nothing is known about its effect."""
        first = self._sequence if self.settings.paper else 0
        spread = (rows.amax(0) - rows.amin(0) if self.settings.paper else rows.std(0, correction=0))[first:]
        self.mean[first:] = rows[:, first:].mean(dim=0)
        self.gain[first:] = torch.where(spread > 1e-5 * (1 + self.mean[first:].abs()), 1 / spread, 0)

    def describe(self, inputs: Tensor, cells: Tensor) -> Tensor:
        """`inputs` is (tiles, rows, cols, columns), or any shape of cells without a block over space."""
        place = nn.functional.embedding(cells, self.place)
        if self.training and self.settings.embedding:
            place = place * (torch.rand_like(place[..., :1]) > 0.9 * self.scarcity)
        else:
            place = place * (1 - 0.9 * self.scarcity)
        if not self.over_space:
            return torch.cat([inputs, place], -1)
        return torch.cat(
            [inputs, place, self.over_space(self._steps(self._standard(inputs, self._sequence)))], -1
        )

    def outputs(self, rows: Tensor) -> Tensor:
        count = len(self.columns.names)
        inputs = self._standard(rows, count)
        if self.training and self.scarcity:
            noisy = self.jitter.nonzero()[:, 0]
            inputs = inputs.index_add(-1, noisy, torch.randn_like(inputs[..., noisy]) * self.jitter[noisy])
            dropout = 0.2 * self.scarcity
            inputs = inputs * (torch.rand_like(inputs) > dropout) / (1 - dropout)
        seen = [inputs[..., self._skipped :], rows[..., count:]]
        if self.over_time:
            seen.append(self.over_time(self._steps(inputs), inputs[..., self._sequence :]))
        outputs: Tensor = self.head(torch.cat(seen, -1))
        return outputs * self.reach

    def forward(self, rows: Tensor) -> Tensor:
        return self.outputs(rows)[..., 0]

    def _standard(self, rows: Tensor, count: int) -> Tensor:
        standard = (rows[..., :count] - self.mean[:count]) * self.gain[:count]
        # A soft limit, so that a spike cannot push the network where it has never been.
        return standard if self.settings.paper else standard * torch.rsqrt(1 + standard.square() / 9)

    def _steps(self, inputs: Tensor) -> Tensor:
        return torch.unflatten(inputs[..., : self._sequence], -1, (self.columns.steps, self.columns.channels))
