"""Training, saving and running a `Network`. As it stands it is `ca-mlp`; other families add their blocks."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nowcast.arrays import Floats, Ints
from nowcast.models.learner import Learner
from nowcast.models.lessons import Columns, Lessons, Table
from nowcast.models.network import Network
from nowcast.models.parts import NEIGHBOURS, Part
from nowcast.models.protocol import Forecaster
from nowcast.models.storage import load_arrays, load_json, save_arrays, save_json

_CHECKS, _PATIENCE = 16, 6
_MAX_EPOCHS = 40
_VALIDATION_CELLS = 20_000
_REFIT_SHARE = 0.3


class Batch(NamedTuple):
    inputs: Tensor
    cell: Tensor
    base: Tensor
    truth: Tensor  # the base, where it is not known
    is_known: Tensor

    def take(self, index: Tensor) -> "Batch":
        return Batch(*(tensor.index_select(0, index) for tensor in self))


class Neural(Learner):
    network: Network
    on_tiles = False  # whether it learns from tiles of the grid, or from single cells
    _betas = (0.9, 0.99)
    _checkpoint: dict[str, Tensor]  # before it saw the validation hours: where the next fit may start
    _useful_updates: int

    def build(self, columns: Columns, cells: int) -> Network:
        return Network(self.settings, columns, cells)

    def objective(self, network: Network) -> Callable[[Batch], Tensor]:
        """What one run of training minimises."""
        return lambda batch: self.error(network(network.describe(batch.inputs, batch.cell)), batch)

    def error(self, addition: Tensor, batch: Batch) -> Tensor:
        """In the original unit, up to a factor."""
        if self.settings.paper:
            miss = addition - batch.truth
            loss = miss.square() if self.settings.loss == "squared" else miss.abs()
        else:
            miss = (addition.exp() - (batch.truth - batch.base).exp()) / self.network.reach
            loss = batch.base.exp() * nn.functional.smooth_l1_loss(
                miss, 0 * miss.detach(), reduction="none", beta=0.5
            )
        return (loss * batch.is_known).mean()

    def start(self, lessons: Lessons, cells: int) -> Batch:
        """Make a new network, scaled for `lessons`, and put both on the GPU if there is one."""
        torch.manual_seed(self.settings.seed)
        self.network = network = self.build(lessons.columns, cells)
        network.fit_scales(torch.from_numpy(lessons.inputs[lessons.is_known]))
        if not self.settings.paper:
            network.reach.fill_(lessons.typical_error)
            network.scarcity.fill_(lessons.scarcity)
            network.jitter.copy_(torch.from_numpy(lessons.columns.is_citywide) * network.scarcity)
        network.to(_device()).eval()
        return self._tensors(lessons)

    def updates(self, data: Batch) -> Iterator[Network]:
        """Train a copy without end, yielding it after each step. `self.network` follows its running mean."""
        learning = copy.deepcopy(self.network).train()
        decay = 0.0 if self.settings.paper else 0.1 + 0.4 * float(learning.scarcity)
        optimiser = torch.optim.AdamW(
            learning.parameters(), self.settings.rate, self._betas, weight_decay=decay, fused=True
        )
        objective, size = self.objective(learning), self._batch_size(data)
        means, weights = (list[Tensor](one.parameters()) for one in (self.network, learning))
        for step in range(1, 10**9):
            loss = objective(data.take(torch.randint(len(data.cell), (size,), device=data.cell.device)))
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            optimiser.step()
            with torch.no_grad():
                torch._foreach_lerp_(means, weights, max(self._recency / (step + self._recency), 0.002))
                torch._foreach_copy_(list(self.network.buffers()), list(learning.buffers()))
            yield learning

    @property
    def _recency(self) -> int:
        """A paper's network starts far from its answer, so its early weights are soon forgotten."""
        return 20 if self.settings.paper else 4

    def _learn(self, training: Lessons, validation: Lessons, cells: int, previous: Forecaster | None) -> None:
        data, held_out = self.start(training, cells), self._tensors(validation)
        count = _VALIDATION_CELLS // held_out.cell[0].numel() // (4 if self.settings.paper else 1)
        held_out = held_out.take(torch.randperm(len(held_out.cell), device=_device())[:count])
        self._warm_start(previous)
        most = min(self.settings.updates, max(_MAX_EPOCHS * len(data.cell) // self._batch_size(data), 160))
        between, updates = -(-most // _CHECKS), self.updates(data)
        errors: list[float] = []
        while True:
            with torch.no_grad():
                addition = self.network(self.network.describe(held_out.inputs, held_out.cell))
                errors.append(float(self.error(addition, held_out)))
            best = int(np.nanargmin(errors))
            if best == len(errors) - 1:
                self._checkpoint = {
                    name: one.cpu().clone() for name, one in self.network.state_dict().items()
                }
            if len(errors) > min(best + _PATIENCE, _CHECKS):
                break
            _advance(updates, between)
        self._useful_updates = max(best, 1) * between
        self.network.cpu().load_state_dict(self._checkpoint)

    def _warm_start(self, previous: Forecaster | None) -> None:
        if isinstance(previous, Neural) and previous.settings == self.settings:
            old, new = previous.network, self.network
            if old.columns == new.columns and old.place.shape == new.place.shape:
                # The new scales stay: an input that was constant then may vary now.
                weights = {name: previous._checkpoint[name] for name, _ in new.named_parameters()}
                new.load_state_dict(weights, strict=False)
                self.is_warm_started = True

    def _relearn(self, lessons: Lessons) -> None:
        self.network.to(_device())
        _advance(self.updates(self._tensors(lessons)), int(_REFIT_SHARE * self._useful_updates))
        self.network.cpu()

    def _batch_size(self, data: Batch) -> int:
        return max(self.settings.batch // data.cell[0].numel(), 2)

    def _tensors(self, lessons: Lessons) -> Batch:
        known = lessons.is_known
        arrays = (
            lessons.inputs,
            lessons.cell,
            lessons.base,
            np.where(known, lessons.truth, lessons.base),
            known,
        )
        return Batch(
            *(torch.from_numpy(one if self.on_tiles else one[known]).to(_device()) for one in arrays)
        )

    def _rows(self, inputs: Floats, cells: Ints) -> Floats:
        with torch.no_grad():
            return self.network.describe(torch.from_numpy(inputs), torch.from_numpy(cells)).numpy()

    def _addition(self, table: Table, grid: tuple[int, int]) -> Floats:
        rows = torch.from_numpy(self._grid_rows(table, grid))
        with torch.no_grad():
            return np.asarray(self.network(rows if self.on_tiles else rows.flatten(0, 2)).numpy()).ravel()

    def _opened(self, part: Part) -> Part:
        names = [f"place_{n}" for n in range(self.settings.embedding)]
        names += [f"surroundings_{n}" for n in range(part.inputs.shape[1] - len(part.names) - len(names))]
        categories = part.categories + [NEIGHBOURS] * len(names)
        return replace(part, names=part.names + names, categories=categories, network=self.network)

    def save(self, folder: Path) -> None:
        super().save(folder)
        structure = {"columns": self.network.columns._asdict(), "cells": len(self.network.place)}
        save_json(folder, "network", structure)
        for name, weights in (("weights", self.network.state_dict()), ("checkpoint", self._checkpoint)):
            save_arrays(folder, name, {key: tensor.numpy() for key, tensor in weights.items()})

    def load(self, folder: Path) -> None:
        super().load(folder)
        structure = load_json(folder, "network")
        weights, self._checkpoint = (
            {key: torch.tensor(array) for key, array in load_arrays(folder, name).items()}
            for name in ("weights", "checkpoint")
        )
        self.network = self.build(Columns(**structure["columns"]), structure["cells"]).eval()
        self.network.load_state_dict(weights)


def _advance(updates: Iterator[Network], steps: int) -> None:
    for _ in islice(updates, steps):
        pass


def _device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
