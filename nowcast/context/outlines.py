"""Building outlines as pictures, and the convolutional autoencoder that embeds them."""

from itertools import pairwise
from typing import Any

import numpy as np
import shapely
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nowcast.arrays import Floats

EMBEDDING = 8
_CHANNELS = (1, 8, 16, 32, 32, 32)
_STEPS, _BATCH = 300, 64
_PIXELS_AT_ONCE = 2_000_000
_SCANS = 4  # scan lines through each row of pixels


def long_sides(outlines: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
    """Of each outline's smallest rectangle: the centre and long side, as complex numbers, and the width."""
    rectangles = shapely.get_exterior_ring(shapely.oriented_envelope(outlines))
    a, b, c = (
        shapely.get_x(corner) + 1j * shapely.get_y(corner)
        for corner in (shapely.get_point(rectangles, index) for index in range(3))
    )
    longer = np.where(abs(b - a) >= abs(c - b), b - a, c - b)
    return (a + c) / 2, longer, np.minimum(abs(b - a), abs(c - b))


def draw(outlines: NDArray[Any], px: int) -> Floats:
    """(outlines, px, px): the share of each pixel that is covered, with the long side across the picture."""
    centre, side, _ = long_sides(outlines)
    parts, owner = shapely.get_parts(shapely.orient_polygons(outlines), return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    building = owner[part[ring]]
    corners = ((xy @ [1, 1j] - centre[building]) / side[building] + 0.5 + 0.5j) * px

    # Along a scan line, cover rises at an edge that runs down and falls at one that runs up.
    scans = (np.arange(px * _SCANS) + 0.5) / _SCANS
    below = corners.imag[:, None] < scans
    edge, scan = np.nonzero((below[:-1] != below[1:]) & (ring[:-1] == ring[1:])[:, None])
    start, run = corners[edge], corners[edge + 1] - corners[edge]
    x = (start.real + (scans[scan] - start.imag) * run.real / run.imag).clip(0, px)
    pixel = (building[edge] * px + scan // _SCANS) * (px + 2) + x.astype(int)
    rise, size = -np.sign(run.imag) / _SCANS, len(outlines) * px * (px + 2)
    steps = np.bincount(pixel, rise * (1 - x % 1), size) + np.bincount(pixel + 1, rise * (x % 1), size)
    return steps.reshape(-1, px, px + 2).cumsum(axis=2)[..., :px].astype(np.float32)


class Autoencoder(nn.Module):
    """Five layers each way, with batch normalisation and PReLU. Each halves or doubles the picture."""

    def __init__(self, px: int) -> None:
        super().__init__()
        sizes = [-(-px // 2**layer) for layer in range(len(_CHANNELS))]
        smallest = (_CHANNELS[-1], sizes[-1], sizes[-1])
        down: list[nn.Module] = [nn.Unflatten(1, (1, px))]
        up: list[nn.Module] = []
        for (outer, inner), size in zip(pairwise(_CHANNELS), sizes, strict=False):
            down += [nn.Conv2d(outer, inner, 3, 2, 1), nn.BatchNorm2d(inner), nn.PReLU()]
            widen = nn.ConvTranspose2d(inner, outer, 3, 2, 1, output_padding=1 - size % 2)
            up = [nn.BatchNorm2d(inner), nn.PReLU(), widen, *up]
        flat = int(np.prod(smallest))
        self.encoder = nn.Sequential(*down, nn.Flatten(), nn.Linear(flat, EMBEDDING))
        self.decoder = nn.Sequential(nn.Linear(EMBEDDING, flat), nn.Unflatten(1, smallest), *up, nn.Sigmoid())

    def forward(self, pictures: Tensor) -> Tensor:
        redrawn: Tensor = self.decoder(self.encoder(pictures))
        return redrawn[:, 0]


def fit_autoencoder(outlines: NDArray[Any], px: int) -> Autoencoder:
    """It sees no tags, so it may learn from every outline."""
    torch.manual_seed(0)
    network = Autoencoder(px)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=_STEPS)
    for batch in np.random.default_rng(0).choice(outlines, (_STEPS, _BATCH)):
        pictures = torch.from_numpy(draw(batch, px))
        optimiser.zero_grad()
        nn.functional.mse_loss(network(pictures), pictures).backward()
        optimiser.step()
        schedule.step()
    return network.eval()


@torch.no_grad()
def embed(network: Autoencoder, outlines: NDArray[Any], px: int) -> Floats:
    """(outlines, EMBEDDING)"""
    batches = np.array_split(outlines, len(outlines) * px**2 // _PIXELS_AT_ONCE + 1)
    return np.concatenate([network.encoder(torch.from_numpy(draw(batch, px))).numpy() for batch in batches])
