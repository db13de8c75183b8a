"""The small U-Net that corrects each object's warped mask inside its window.

Layers are named for their resolution in a window of 96 pixels. Those names are stored keys.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovseg_cli.training.network import backbone, layers, windows
from ovseg_cli.training.network.layers import PIXEL, TOKEN
from ovseg_cli.training.network.memory import VALUE

LOGIT_LIMIT = 8.0
DETAIL = 16
HINTS = 6  # kernel response, rivals, two similarities, and flow
OFFSET_SCALE = 0.05  # of a window


class View(NamedTuple):
    """N crops of side S, encoded with their objects' tokens."""

    colors: Tensor  # (N, 3, S/2, S/2), standardized
    stem: Tensor  # (N, 32, S/2, S/2)
    pixels: Tensor  # (N, 32, S/4, S/4)
    context: Tensor  # (N, 64, S/8, S/8)


class Prior(NamedTuple):
    """The last frame, and where in its window each of this frame's pixels was."""

    logits: Tensor
    colors: Tensor
    positions: Tensor  # (N, 2, S/2, S/2)
    quality: Tensor


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.to_48 = layers.conv_relu(8, DETAIL, 3)
        self.stem = layers.zero_layer(layers.conv(backbone.STEM_CHANNELS, DETAIL))
        self.to_24 = layers.conv(DETAIL, PIXEL, 2, 2)
        self.pixels, self.hints = layers.conv(PIXEL, PIXEL), layers.conv(HINTS, PIXEL)
        self.at_24 = layers.Bottleneck(PIXEL, 3)
        self.to_12 = layers.conv(PIXEL, TOKEN, 2, 2)
        self.context, self.recalled = layers.conv(TOKEN, TOKEN), layers.conv(2 * VALUE, TOKEN)
        self.first_at_12, self.last_at_12 = layers.Bottleneck(TOKEN, 5), layers.Bottleneck(TOKEN, 5)
        self.overview = layers.feed_forward(3 * TOKEN, TOKEN, 2 * TOKEN)
        self.from_12 = layers.conv(TOKEN, PIXEL)
        self.back_at_24 = nn.Sequential(
            layers.conv_relu(PIXEL, PIXEL, 3), layers.Bottleneck(PIXEL, 5)
        )
        self.offsets = layers.zero_layer(layers.conv(PIXEL, 2))
        self.realigned = layers.zero_layer(layers.conv(1, DETAIL, 2, 2))
        self.from_24 = layers.conv(PIXEL, DETAIL)
        self.back_at_48 = layers.conv_relu(DETAIL, DETAIL, 3)
        self.to_96 = layers.conv(DETAIL, 2 * 4)
        self.judge = layers.feed_forward(TOKEN + PIXEL + 3, TOKEN, 2)

    def forward(
        self, view: View, prior: Prior, hints: Tensor, recalled: Tensor, tokens: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Mask logits (N, 1, S, S), and logits (N, 2) of their IoU and of being visible."""
        last = torch.cat([layers.halve(prior.logits), prior.colors], 1)
        warped, old_colors = _warp_crops(last, prior.positions).split([1, 3], 1)
        probabilities = warped.sigmoid()
        inputs = [view.colors, view.colors - old_colors, warped / 4, 4 * probabilities - 2]
        at_48 = self.to_48(torch.cat(inputs, 1)) + self.stem(view.stem)
        at_24 = self.to_24(at_48) + self.pixels(view.pixels) + self.hints(hints)
        at_24 = self.at_24(at_24.relu())
        at_12 = self.to_12(at_24) + self.context(view.context) + self.recalled(recalled)
        at_12 = self.first_at_12(at_12.relu())
        inside = _average_under(at_12, layers.halve(layers.halve(probabilities)))
        overview = self.overview(torch.cat([at_12.mean((2, 3)), inside, tokens], 1))
        gain, shift = overview[:, :, None, None].split(TOKEN, 1)
        at_12 = self.last_at_12(at_12 * (2 * gain.sigmoid()) + shift)
        at_24 = self.back_at_24((layers.double(self.from_12(at_12)) + at_24).relu())

        # The flow is too coarse for a small object, so the prior is warped again, more exactly.
        offsets = OFFSET_SCALE * self.offsets(at_24).float()
        realigned = _warp_crops(prior.logits, _double(prior.positions + _double(offsets)))
        at_48 = at_48 + self.realigned(realigned / 4)
        at_48 = self.back_at_48((layers.double(self.from_24(at_24)) + at_48).relu())
        change, trust = functional.pixel_shuffle(self.to_96(at_48).float(), 2).split(1, 1)
        logits = 2 * change + trust.sigmoid() * realigned

        mask = pool_probabilities(logits.detach())
        blur = _average_under(1 - mask, mask)
        evidence = [at_12.mean((2, 3)), _average_under(at_24, mask), 4 * blur, prior.quality]
        return logits, self.judge(torch.cat(evidence, 1)).float()


def pool_probabilities(logits: Tensor) -> Tensor:
    """At a quarter of the side."""
    return layers.halve(layers.halve(logits.sigmoid()))


def _double(field: Tensor) -> Tensor:
    return functional.interpolate(field, scale_factor=2.0, mode="bilinear")


def _warp_crops(crops: Tensor, positions: Tensor) -> Tensor:
    return windows.sample_crops(crops, positions.permute(0, 2, 3, 1))


def _average_under(cells: Tensor, weights: Tensor) -> Tensor:
    return (cells * weights).mean((2, 3)) / (weights.mean((2, 3)) + 1e-3)
