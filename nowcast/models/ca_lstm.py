"""CA+LSTM: a cellular automaton whose transition rule, shared by all cells, is a Bi-LSTM."""

import copy
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from nowcast.arrays import Floats
from nowcast.models.departures import CELL_INPUTS, HOUR_INPUTS, STEP_INPUTS, STEPS, Departures
from nowcast.models.history import History

_HIDDEN = 24
_BATCH = 512
_MAX_ROUNDS, _STEPS_PER_ROUND, _PATIENCE = 20, 50, 4
_MAX_SAMPLES = 100_000
_OWN_INPUTS = 4  # those of a step that the linear part reads


class TransitionRule(nn.Module):
    """A linear forecast of the departure, and a Bi-LSTM that learns what remains, starting from zero."""

    offset: Tensor
    hour_mean: Tensor
    hour_spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(STEPS * _OWN_INPUTS + CELL_INPUTS, 1, bias=False).requires_grad_(False)
        self.lstm = nn.LSTM(STEP_INPUTS, _HIDDEN, batch_first=True, bidirectional=True)
        last = nn.Linear(_HIDDEN, 1)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.hour_dropout = nn.Dropout(0.5)
        self.head = nn.Sequential(
            nn.Linear(2 * _HIDDEN + CELL_INPUTS + HOUR_INPUTS, _HIDDEN), nn.GELU(), last
        )
        self.register_buffer("offset", torch.ones(()))
        self.register_buffer("hour_mean", torch.zeros(HOUR_INPUTS))
        self.register_buffer("hour_spread", torch.ones(HOUR_INPUTS))

    def forward(self, steps: Tensor, still: Tensor, hour: Tensor) -> Tensor:
        _, (state, _) = self.lstm(steps * 4)
        hour = ((hour - self.hour_mean) / self.hour_spread).nan_to_num(0, 0, 0).clamp(-3, 3)
        remainder = self.head(torch.cat([*state, still, self.hour_dropout(hour / 4)], -1))
        departure: Tensor = self.linear(_linear_inputs(steps, still)) + remainder / 4
        return departure[:, 0]


class CaLstm:
    def __init__(self) -> None:
        self.rule = TransitionRule().eval()
        self._best_round = 0

    def fit(self, history: History, validation_hours: int) -> None:
        split = len(history) - validation_hours
        inputs, samples = self._start(history, split)
        training, validation = samples[samples[:, 0] < split], samples[samples[:, 0] >= split]
        errors: list[float] = []
        for _ in self._rounds(inputs, training, _MAX_ROUNDS):
            with torch.no_grad():
                errors.append(float(self._error(inputs, validation[: _MAX_SAMPLES // 5])))
            self._best_round = int(np.argmin(errors))
            if self._best_round == len(errors) - 1:
                best = copy.deepcopy(self.rule.state_dict())
            elif len(errors) > self._best_round + _PATIENCE:
                break
        self.rule.load_state_dict(best)

    def refit(self, history: History) -> None:
        for _ in self._rounds(*self._start(history, len(history)), self._best_round):
            pass

    def predict(self, history: History, horizons: int) -> Floats:
        """Each hour's grid becomes the state from which the next is forecast."""
        cells = torch.arange(history.values[0].size)
        samples = torch.stack([torch.zeros_like(cells), cells], -1)
        for _ in range(horizons):
            with torch.no_grad():
                grid = self._forecast(Departures(history, float(self.rule.offset), history.end), samples)
            history = history.followed_by(
                (grid - self.rule.offset).clamp(min=0).numpy().reshape(history.shape)
            )
        return history.values[-horizons:]

    def save(self, folder: Path) -> None:
        safetensors.torch.save_file(self.rule.state_dict(), folder / "weights.safetensors")

    def load(self, folder: Path) -> None:
        self.rule.load_state_dict(safetensors.torch.load_file(folder / "weights.safetensors"))

    def _forecast(self, inputs: Departures, samples: Tensor) -> Tensor:
        hour, cell = samples.T
        departure = self.rule(*inputs.gather(hour, cell), inputs.hour_inputs[hour])
        return torch.exp(inputs.profile(hour, cell) + departure)

    def _error(self, inputs: Departures, samples: Tensor) -> Tensor:
        truth = inputs.truth[samples[:, 0], samples[:, 1]]
        return (self._forecast(inputs, samples) - truth).abs().mean() / self.rule.offset

    def _fit_linear(self, inputs: Departures, samples: Tensor) -> None:
        """Least absolute error in the original unit, by reweighted least squares."""
        hour, cell = samples.T
        features, truth = (
            _linear_inputs(*inputs.gather(hour, cell)).double(),
            inputs.truth[hour, cell].double(),
        )
        target = truth.log() - inputs.profile(hour, cell)
        size = weight = (truth * inputs.profile(hour, cell).exp()).sqrt() / truth.sum()
        for _ in range(10):
            weighted = features.T * weight / weight.sum()
            ridge = 1e-4 * torch.eye(len(weighted))
            slopes = torch.linalg.solve(weighted @ features + ridge, weighted @ target)
            weight = size / (target - features @ slopes).abs().clamp(min=0.02)
        self.rule.linear.weight.copy_(slopes)

    def _start(self, history: History, hours: int) -> tuple[Departures, Tensor]:
        """A new rule, scaled on the first `hours`; its inputs; and their samples, shuffled."""
        torch.manual_seed(0)
        self.rule = TransitionRule().eval()
        self.rule.offset.fill_(max(0.05 * float(np.nanmean(history.values[:hours])), 1e-6))
        inputs = Departures(history, float(self.rule.offset), history.start)
        seen = inputs.hour_inputs[:hours]
        self.rule.hour_mean = seen.nanmean(0)
        self.rule.hour_spread = (seen - self.rule.hour_mean).square().nanmean(0).sqrt()
        samples = inputs.is_usable.nonzero()
        return inputs, samples[torch.randperm(len(samples))]

    def _rounds(self, inputs: Departures, samples: Tensor, rounds: int) -> Iterator[None]:
        """Train, pausing after the linear fit and after each round of the network."""
        self._fit_linear(inputs, samples[:_MAX_SAMPLES])
        yield
        optimiser = torch.optim.AdamW(self.rule.parameters(), 2e-3, weight_decay=0.05)
        for _ in range(rounds):
            self.rule.train()
            for batch in torch.randint(len(samples), (_STEPS_PER_ROUND, _BATCH)):
                optimiser.zero_grad()
                self._error(inputs, samples[batch]).backward()
                optimiser.step()
            self.rule.eval()
            yield


def _linear_inputs(steps: Tensor, still: Tensor) -> Tensor:
    return torch.cat([steps[..., :_OWN_INPUTS].flatten(1), still], -1)
