"""Building blocks."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

TOKEN = 64  # channels of object tokens and of the two coarsest maps
PIXEL = 32  # channels of the two finest maps
EMBEDDING = 512  # the slow model's
HEADS = 4


def conv(inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, groups=groups)


def conv_relu(
    inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    layer = conv(inputs, outputs, size, stride, groups)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layer, nn.ReLU())


def ds_conv_gn(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """SegFS's DSConvGN."""
    return nn.Sequential(
        conv(inputs, inputs, 3, stride, groups=inputs),
        conv(inputs, outputs),
        nn.GroupNorm(4, outputs),
        nn.SiLU(),
    )


def feed_forward(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden),
        nn.ReLU(),
        nn.Linear(hidden, hidden),
        nn.ReLU(),
        nn.Linear(hidden, outputs),
    )


def zero_layer(layer: Any) -> Any:
    """For a branch that starts with no effect."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def use_half_precision(like: Tensor) -> torch.autocast:
    """On a GPU only. Coordinates and the memories' distances need more, and stay outside it."""
    return torch.autocast(like.device.type, torch.bfloat16, like.is_cuda, cache_enabled=False)


def use_channels_last(cells: Tensor) -> Tensor:
    """In torch, resizing and depthwise convolution are much quicker so."""
    return cells.contiguous(memory_format=torch.channels_last)


def double(cells: Tensor) -> Tensor:
    return functional.interpolate(use_channels_last(cells), scale_factor=2.0, mode="bilinear")


def halve(cells: Tensor) -> Tensor:
    """A 2×2 mean. With few channels, ONNX Runtime resizes several times faster than it pools."""
    return functional.interpolate(cells, scale_factor=0.5, mode="bilinear")


def as_tokens(cells: Tensor) -> Tensor:
    """(B, C, h, w) to (B, h·w, C)."""
    return cells.flatten(2).transpose(1, 2)


def as_cells(tokens: Tensor, like: Tensor) -> Tensor:
    return tokens.transpose(1, 2).reshape(like.shape)


def split_heads(tokens: Tensor) -> Tensor:
    """(B, T, C) to (B, heads, T, C/heads)."""
    return tokens.reshape(tokens.shape[0], -1, HEADS, TOKEN // HEADS).transpose(1, 2)


def mix(scores: Tensor, values: Tensor, present: Tensor | None) -> Tensor:
    """A softmax over `values` (B, T, C), leaving out those not `present` (B, T)."""
    if present is not None:
        scores = scores.masked_fill(~present[:, None, None], -1e4)
    return (scores.softmax(3) @ split_heads(values)).transpose(1, 2).flatten(2)


class Attention(nn.Module):
    """Residual, normalised first."""

    def __init__(self) -> None:
        super().__init__()
        self.query_norm, self.source_norm = nn.LayerNorm(TOKEN), nn.LayerNorm(TOKEN)
        self.query, self.key, self.value, self.out = (nn.Linear(TOKEN, TOKEN) for _ in range(4))

    def forward(self, tokens: Tensor, source: Tensor, present: Tensor | None = None) -> Tensor:
        source = self.source_norm(source)
        query = split_heads(self.query(self.query_norm(tokens)) * (TOKEN // HEADS) ** -0.5)
        scores = query @ split_heads(self.key(source)).transpose(2, 3)
        return tokens + self.out(mix(scores, self.value(source), present))


class Bottleneck(nn.Module):
    """An inverted residual block, with no normalisation to slow it down."""

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        wide = 2 * channels
        self.body = nn.Sequential(
            conv_relu(channels, wide),
            conv_relu(wide, wide, size, groups=wide),
            conv(wide, channels),
        )

    def forward(self, cells: Tensor) -> Tensor:
        return cells + self.body(use_channels_last(cells))


def with_background(tokens: Tensor, background: Tensor) -> Tensor:
    return torch.cat([background.expand(tokens.shape[0], 1, -1), tokens], 1)


def pad_present(present: Tensor | None) -> Tensor | None:
    """The background token is always there."""
    return None if present is None else functional.pad(present, (1, 0), value=True)
