"""SAM 2.1's image encoder, whole and lightened, for any size that is made of equal tiles.

A tile's sides are multiples of 32, up to the 224 that the model was trained with.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovseg_cli.models.masker import TILE
from ovseg_cli.training.slow.layers import attend, standardise

MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)
COARSE_CHANNELS = 384
# The layers, by block, that outlines from boxes miss least for their time.
SPARED = {"attention": (1,), "feed_forward": (9,)}


def _halve(cells: Tensor, width: Any, channels: int) -> Tensor:
    """2×2 max pooling of rows of `width` cells, to (cells, C) in the same order."""
    return cells.reshape(-1, 2, width * channels).amax(1).reshape(-1, 2, channels).amax(1)


def _window_of(block: Any, cells: Tensor, tiles: list[Any]) -> tuple[Any, ...]:
    """The coarse stages have one window to a tile, so a smaller tile needs no padding either."""
    if not block.window_size:
        return cells.shape[1:3]
    if block.dim < COARSE_CHANNELS:
        return block.window_size, block.window_size
    return cells.shape[1] // tiles[0], cells.shape[2] // tiles[1]


def _attend_in_windows(block: Any, normed: Tensor, tiles: list[Any]) -> Tensor:
    attention, channels = block.attn, block.dim_out
    height, width = _window_of(block, normed, tiles)
    down, across = normed.shape[1] // height, normed.shape[2] // width
    normed = normed.reshape(down, height, across, width * block.dim).transpose(1, 2)
    normed = normed.reshape(-1, height * width, block.dim)
    # Three products are quicker than one and a split.
    query, key, value = (
        functional.linear(normed, weight, bias)
        for weight, bias in zip(
            attention.qkv.weight.split(channels), attention.qkv.bias.split(channels), strict=True
        )
    )
    if block.query_stride:
        query = _halve(query, width, channels)
        height, width = height // 2, width // 2
        query = query.reshape(-1, height * width, channels)
    mixed = attention.proj(attend(query, key, value, attention.num_attention_heads))
    mixed = mixed.reshape(down, across, height, width * channels).transpose(1, 2)
    return mixed.reshape(1, down * height, across * width, channels)


def _pointwise(convolution: Any, cells: Tensor) -> Tensor:
    return functional.linear(cells, convolution.weight.flatten(1), convolution.bias)


def _bicubic_matrix(source: int, target: int) -> Tensor:
    identity = torch.eye(source)[None, None]
    return functional.interpolate(identity, size=(target, source), mode="bicubic")[0, 0]


class EncoderGraph(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.vision_encoder = model.vision_encoder
        self.mask_decoder = model.mask_decoder
        self.no_memory_embedding = model.no_memory_embedding

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(H, W, 3) uint8 to maps at strides 16 (1, h, w, 256), 8 and 4 (both channels first)."""
        trunk, neck = self.vision_encoder.backbone, self.vision_encoder.neck.convs
        cells = trunk.patch_embed.projection(standardise(image, MEAN, DEVIATION))
        height, width = cells.shape[2:]
        # Two thin products stand in for a bicubic resize of 96 channels.
        broad = _bicubic_matrix(7, height) @ (trunk.pos_embed @ _bicubic_matrix(7, width).T)
        cells = cells + broad + trunk.pos_embed_window.repeat(1, 1, height // 8, width // 8)
        cells = cells.permute(0, 2, 3, 1)
        stages, tiles = [], [(side + TILE - 1) // TILE for side in image.shape[:2]]
        for index in range(trunk.stage_ends[2] + 1):
            cells = self._block(index, cells, tiles)
            if index in trunk.stage_ends:
                stages.append(cells)
        coarsest = self.layer("last_stage", cells, lambda: self._last_stage(cells, tiles))
        return (
            _pointwise(neck[1], stages[2]) + coarsest + self.no_memory_embedding,
            self._project_twice(neck[2], self.mask_decoder.conv_s1, stages[1]),
            self._project_twice(neck[3], self.mask_decoder.conv_s0, stages[0]),
        )

    def layer(self, name: str, cells: Tensor, published: Callable[[], Tensor]) -> Tensor:
        """Every layer that could be spared runs through here. `cells` is what it starts from."""
        return published()

    def _block(self, index: int, cells: Tensor, tiles: list[Any]) -> Tensor:
        """(1, H, W, C) to the same, or to half the size and twice the channels."""
        block, (height, width) = self.vision_encoder.backbone.blocks[index], cells.shape[1:3]
        source = normed = block.layer_norm1(cells)
        if block.query_stride:
            cells = _halve(block.proj(normed), width, block.dim_out)
            source = cells = cells.reshape(1, height // 2, width // 2, block.dim_out)
        attention = partial(_attend_in_windows, block, normed, tiles)
        cells = cells + self.layer(f"attention_{index}", source, attention)
        normed = block.layer_norm2(cells)
        return cells + self.layer(f"feed_forward_{index}", normed, partial(block.mlp, normed))

    def _last_stage(self, cells: Tensor, tiles: list[Any]) -> Tensor:
        trunk, neck = self.vision_encoder.backbone, self.vision_encoder.neck.convs
        for index in range(trunk.stage_ends[2] + 1, len(trunk.blocks)):
            cells = self._block(index, cells, tiles)
        coarsest = _pointwise(neck[0], cells).permute(0, 3, 1, 2)
        return functional.interpolate(coarsest, scale_factor=2.0).permute(0, 2, 3, 1)

    @staticmethod
    def _project_twice(first: Any, second: Any, cells: Tensor) -> Tensor:
        """Two 1×1 convolutions as one, so the 256-channel map between them is never made."""
        weight = second.weight.flatten(1) @ first.weight.flatten(1)
        bias = (second.weight.flatten(1) * first.bias).sum(1) + second.bias
        return functional.linear(cells, weight, bias).permute(0, 3, 1, 2)


class LightEncoderGraph(EncoderGraph):
    """One linear layer stands in for each spared layer, and one for the whole last stage."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        blocks = model.vision_encoder.backbone.blocks
        self.stand_ins = nn.ModuleDict({"last_stage": nn.Linear(COARSE_CHANNELS, 256)})
        for kind, indices in SPARED.items():
            for index in indices:
                channels = blocks[index].dim_out
                self.stand_ins[f"{kind}_{index}"] = nn.Linear(channels, channels)

    def layer(self, name: str, cells: Tensor, published: Callable[[], Tensor]) -> Tensor:
        return self.stand_ins[name](cells) if name in self.stand_ins else published()
