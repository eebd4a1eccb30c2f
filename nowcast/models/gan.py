"""The conditional GAN: the last frame and noise in, a possible next frame out."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from nowcast.arrays import Floats
from nowcast.models.history import History
from nowcast.models.lessons import Columns
from nowcast.models.network import Network
from nowcast.models.neural import Batch, Neural
from nowcast.models.parts import Part
from nowcast.models.settings import Settings

_JUDGED_SIDE = 3  # of the districts that the served discriminator sees
_NOISE_SIDES = (3, 9)  # besides a cell's own noise and the whole city's
_MEAN_OF_DRAWS = 16
_ADVERSARIAL_EVERY = 4  # steps of the served GAN


def district_network(
    channels: int, side: int, outputs: int, activation: Callable[[], nn.Module]
) -> nn.Sequential:
    """The paper's shape for both players: a 1 x 1 convolution, then dense layers of 32 and 16."""
    return nn.Sequential(
        *(nn.Conv2d(channels, 8, 1), nn.BatchNorm2d(8), activation(), nn.Flatten()),
        *(nn.Linear(8 * side**2, 32), nn.BatchNorm1d(32), activation()),
        *(nn.Linear(32, 16), nn.BatchNorm1d(16), activation()),
        nn.Linear(16, outputs),
    )


def districts(maps: Tensor, side: int) -> Tensor:
    """From (tiles, channels, rows, cols) to (districts, channels, side, side), padded with zeros."""
    maps = nn.functional.pad(maps, (0, -maps.shape[3] % side, 0, -maps.shape[2] % side))
    return maps.unfold(2, side, side).unfold(3, side, side).movedim(1, 3).flatten(0, 2)


class Generator(Network):
    def generate(
        self, rows: Tensor, draws: int, random: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """From described tiles to the point forecast, and (draws, tiles, rows, cols) of samples."""
        raise NotImplementedError


class DistrictGenerator(Generator):
    """As published. A grid is cut into districts, which share the one network."""

    def __init__(self, settings: Settings, columns: Columns, cells: int) -> None:
        super().__init__(settings, columns, cells)
        side = settings.district
        self.head = district_network(1 + settings.conditional, side, side**2, nn.Tanh).append(nn.Tanh())

    def generate(
        self, rows: Tensor, draws: int, random: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        side, (tiles, height, width) = self.settings.district, rows.shape[:3]
        previous = districts(rows[:, None, ..., len(self.columns.names) - 1], side).repeat(draws, 1, 1, 1)
        noise = torch.randn(previous.shape, generator=random).to(rows.device)
        made = self.head(torch.cat([previous, noise], 1) if self.settings.conditional else noise)
        made = made.reshape(draws, tiles, -(-height // side), -(-width // side), side, side)
        samples = made.transpose(3, 4).flatten(4).flatten(2, 3)[..., :height, :width]
        return samples.mean(0), samples

    def forward(self, rows: Tensor) -> Tensor:
        return self.generate(rows, _MEAN_OF_DRAWS, torch.Generator().manual_seed(0))[0]


class CityGenerator(Generator):
    """As served. Each cell gets a centre, and a response to noise that it shares with ever more cells."""

    def __init__(self, settings: Settings, columns: Columns, cells: int) -> None:
        super().__init__(settings, columns, cells, outputs=len(_NOISE_SIDES) + 3)

    def generate(
        self, rows: Tensor, draws: int, random: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        outputs = self.outputs(rows)
        centre, response = outputs[..., 0], nn.functional.softplus(outputs[..., 1:] / self.reach) * self.reach
        tiles, height, width = centre.shape
        fields = []
        for side in (1, *_NOISE_SIDES):
            white = torch.randn(draws, tiles, height + side - 1, width + side - 1, generator=random)
            fields.append(white.unfold(2, side, 1).sum(-1).unfold(3, side, 1).sum(-1) / side)
        fields.append(torch.randn(draws, tiles, 1, 1, generator=random).expand_as(fields[0]))
        # The adversary shapes the spread. The centre answers to the forecast error alone.
        return centre, centre.detach() + (torch.stack(fields, -1).to(rows.device) * response).sum(-1)


class Gan(Neural):
    network: Generator
    on_tiles = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if settings.paper:
            self._betas = (0.5, 0.999)

    def build(self, columns: Columns, cells: int) -> Network:
        return (DistrictGenerator if self.settings.paper else CityGenerator)(self.settings, columns, cells)

    def objective(self, network: Network) -> Callable[[Batch], Tensor]:
        assert isinstance(network, Generator)
        adversary = _Adversary(self.settings, network)
        steps = iter(range(10**9))

        def served(batch: Batch) -> Tensor:
            rows = network.describe(batch.inputs, batch.cell)
            if next(steps) % _ADVERSARIAL_EVERY:
                return self.error(network(rows), batch)
            centre, samples = network.generate(rows, 2)
            spread = _energy(samples / network.reach, (batch.truth - batch.base) / network.reach, batch)
            return self.error(centre, batch) + 0.3 * spread + 0.05 * adversary.contest(samples[0], batch)

        def published(batch: Batch) -> Tensor:
            return adversary.contest(network.generate(batch.inputs, 1)[1][0], batch)

        return published if self.settings.paper else served

    def sample(self, history: History, draws: int) -> Floats:
        table = self._extended(self.encoder.table(history), history)
        rows = torch.from_numpy(self._grid_rows(table, history.shape))
        with torch.no_grad():
            _, samples = self.network.generate(rows, draws, torch.Generator().manual_seed(history.end))
        return self.encoder.link(table.base + samples.flatten(1).numpy())

    def parts(self, history: History) -> list[Part]:
        return [] if self.settings.paper else super().parts(history)


class _Adversary:
    """The discriminator, which sees a district at the previous hour and then a real or a generated one."""

    def __init__(self, settings: Settings, generator: Generator) -> None:
        self._conditional, self._reach = settings.conditional, generator.reach
        self._side = settings.district if settings.paper else _JUDGED_SIDE
        self._previous = generator.columns.channels * (generator.columns.steps - 1)
        self._judge = district_network(1 + self._conditional, self._side, 2, partial(nn.LeakyReLU, 0.2))
        self._judge.to(generator.reach.device)
        self._optimiser = torch.optim.Adam(self._judge.parameters(), 1e-3, (0.5, 0.999), fused=True)

    def contest(self, generated: Tensor, batch: Batch) -> Tensor:
        """Teach the discriminator for one step, and return the generator's loss against it."""
        real = batch.truth - batch.base
        self._optimiser.zero_grad()
        for_real, for_generated = self._verdicts(real, generated.detach(), batch)
        (-for_real[:, 1].mean() - for_generated[:, 0].mean()).backward()
        self._optimiser.step()
        return -self._verdicts(real, generated, batch)[1][:, 1].mean()

    def _verdicts(self, real: Tensor, generated: Tensor, batch: Batch) -> tuple[Tensor, ...]:
        """Log probabilities of (generated, real). One pass, or batch norm would hide a shift between them."""
        previous = [batch.inputs[..., self._previous]] if self._conditional else []
        maps = torch.cat(
            [torch.stack([*previous, one], 1) * batch.is_known[:, None] for one in (real, generated)]
        )
        verdicts: Tensor = self._judge(districts(maps / self._reach, self._side))
        return verdicts.log_softmax(-1).chunk(2)


def _energy(samples: Tensor, truth: Tensor, batch: Batch) -> Tensor:
    """A proper score of two samples, for each cell and for the tile's total: it steadies the contest."""
    weights = batch.base.exp() * batch.is_known
    misses, apart = (samples - truth) * weights, (samples[0] - samples[1]) * weights
    cells = misses.abs().mean() - apart.abs().mean() / 2
    totals = misses.mean((-2, -1)).abs().mean() - apart.mean((-2, -1)).abs().mean() / 2
    return cells + 2 * totals
