"""What an object looked like in one frame, and reading that back in another."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovseg_cli.training.network import layers, windows
from ovseg_cli.training.network.layers import PIXEL, TOKEN

COARSE_KEY, FINE_KEY, VALUE = 32, 16, 16
PATCH = 4  # fine cells to a prototype, each way


class Keys(NamedTuple):
    """Made from the image alone, so that a wrong mask cannot corrupt them."""

    coarse: Tensor  # (N, 32, S/8, S/8)
    fine: Tensor  # (N, 16, S/4, S/4)


class KeyEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.coarse = layers.conv(TOKEN + PIXEL, COARSE_KEY)
        self.fine = layers.conv(PIXEL, FINE_KEY)
        self.colour = layers.conv(3, FINE_KEY)

    def forward(self, context: Tensor, pixels: Tensor, colors: Tensor) -> Keys:
        coarse = self.coarse(torch.cat([context, functional.avg_pool2d(pixels, 2)], 1))
        fine = self.fine(pixels) + self.colour(layers.halve(colors))
        return Keys(coarse.float(), fine.float())


def _compute_half_square(vectors: Tensor) -> Tensor:
    return 0.5 * (vectors * vectors).sum(1, keepdim=True)


def _compute_attention(queries: Tensor, keys_and_bias: Tensor) -> Tensor:
    """(N, C, Q) and (N, C + 1, M) to weights (N, Q, M).

    With minus half a key's square as its bias, the weights fall with squared distance.
    """
    queries = torch.cat([queries, torch.ones_like(queries[:, :1])], 1)
    return (queries.transpose(1, 2) @ keys_and_bias).softmax(2)


class Memory(nn.Module):
    """Stores a frame as two arrays an object: `cells` and `prototypes`."""

    def __init__(self, locality: float) -> None:
        super().__init__()
        self.value = layers.conv(COARSE_KEY + 4, VALUE - 6, 3)
        self.log_locality = nn.Parameter(torch.tensor(locality).log())

    def write(self, keys: Keys, mask: Tensor) -> tuple[Tensor, Tensor]:
        """`mask` holds probabilities (N, 1, S/4, S/4)."""
        quarters = functional.pixel_unshuffle(2 * mask - 1, 2)
        grid = windows.make_unit_grid(int(mask.shape[2]) // 2, mask).permute(2, 0, 1)
        learned = self.value(torch.cat([keys.coarse, quarters], 1))
        cells = torch.cat([keys.coarse, grid.expand_as(quarters[:, :2]), quarters, learned], 1)
        # Object and background are pooled apart, so that no prototype straddles the outline.
        sides = []
        for weight in (mask, 1 - mask):
            fraction = functional.avg_pool2d(weight, PATCH) + 1e-4
            mean = functional.avg_pool2d(keys.fine * weight, PATCH) / fraction
            bias = 2 * fraction.log() - _compute_half_square(mean)
            sides.append(torch.cat([mean, bias], 1).flatten(2))
        return cells.flatten(2), torch.cat(sides, 2)

    def read(
        self, keys: Keys, positions: Tensor, cells: Tensor, prototypes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`positions` (N, 2, S/8, S/8) say where in the stored window each cell is expected.

        Returns 16 coarse channels, and one fine channel: how much each cell is like the object.
        """
        locality, side = self.log_locality.exp(), int(positions.shape[2])
        stored_keys, stored_positions, values = cells.split([COARSE_KEY, 2, VALUE - 2], 1)
        query = torch.cat([keys.coarse, locality * (positions - 0.5)], 1).flatten(2)
        stored = torch.cat([stored_keys, locality * (stored_positions - 0.5)], 1)
        weights = _compute_attention(query, torch.cat([stored, -_compute_half_square(stored)], 1))
        found = torch.cat([stored_positions, values], 1) @ weights.transpose(1, 2)
        found = found.reshape(-1, VALUE, side, side)
        coarse = torch.cat([4 * (found[:, :2] - positions), found[:, 2:]], 1)

        count = int(prototypes.shape[2])
        is_object = (torch.arange(count, device=cells.device) < count // 2).float()[:, None]
        on_object = _compute_attention(keys.fine.flatten(2), prototypes) @ is_object
        return coarse, 4 * on_object.reshape(-1, 1, 2 * side, 2 * side) - 2
