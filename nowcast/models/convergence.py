"""The GAN paper's experiment: does seeing the previous frame make training faster and steadier?"""

from dataclasses import replace
from itertools import islice

import numpy as np
import torch

from nowcast.arrays import Floats
from nowcast.errors import NowcastError
from nowcast.models.gan import Gan, Generator
from nowcast.models.history import History
from nowcast.models.table import settings_of

_MAX_HOURS = 31 * 24


def convergence(history: History, seeds: int = 10, epochs: int = 40) -> dict[str, Floats]:
    """(seeds, epochs) of RMSE on the central district, for the GAN and for its noise-only control.

    As in the paper, it is that of one generated sample per training hour, in the data's unit.
    """
    settings = settings_of("gan:paper")
    top, left = (max(length - settings.district, 0) // 2 for length in history.shape)
    values = history.values[:, top : top + settings.district, left : left + settings.district]
    district = replace(history, values=values, slots=None, layers={}, events={}).last(_MAX_HOURS)
    observed = np.flatnonzero((district.values > 0).any(axis=(1, 2)))
    if len(observed) < 24:
        raise NowcastError("The central cells have less than a day of frames; ingest more first.")
    encoder = Gan(settings).encoder
    lessons = encoder.fit(district, district.start + int(observed[-1]))
    scale = torch.from_numpy(encoder.learnt["scale"][lessons.cell])
    steps = max(len(lessons.hour) * settings.district**2 // settings.batch, 1)

    def curve(gan: Gan) -> list[float]:
        data = gan.start(lessons, values[0].size)
        errors = []
        for generator in islice(gan.updates(data), steps - 1, steps * epochs, steps):
            assert isinstance(generator, Generator)
            with torch.no_grad():
                miss = generator.generate(data.inputs, 1)[0] - data.truth
            errors.append(float((miss.cpu() * scale)[data.is_known.cpu()].square().mean().sqrt()))
        return errors

    return {
        name: np.array(
            [curve(Gan(replace(settings, seed=seed, conditional=conditional))) for seed in range(seeds)]
        )
        for name, conditional in (("conditional", True), ("noise only", False))
    }
