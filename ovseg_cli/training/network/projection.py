"""SegFS's projection: keyframe objects to tokens and mask kernels."""

import torch
from torch import Tensor, nn

from ovseg_cli.training.network import layers
from ovseg_cli.training.network.layers import EMBEDDING, PIXEL, TOKEN, Attention
from ovseg_cli.training.network.parts import Parts


def pool(cells: Tensor, weights: Tensor) -> Tensor:
    """The mean of (B, C, h, w) under each of (B, K, h, w), as (B, K, C)."""
    weights = weights.flatten(2)
    return weights @ layers.as_tokens(cells) / (weights.sum(2, keepdim=True) + 1e-3)


class Projection(nn.Module):
    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.embedding = layers.feed_forward(EMBEDDING, TOKEN, TOKEN)
        # The detector's embedding says "dog"; the pixels under the mask say which dog. They are
        # also all there is when a track starts from a mask alone.
        self.appearance = nn.Linear(TOKEN + PIXEL, TOKEN)
        self.norm = nn.LayerNorm(TOKEN)
        self.background = nn.Parameter(torch.randn(TOKEN))
        blocks = 2 * parts.token_attention
        self.among_objects = nn.ModuleList(Attention() for _ in range(blocks))
        self.to_keyframe = nn.ModuleList(Attention() for _ in range(blocks))
        self.kernel = layers.feed_forward(TOKEN + 2 * PIXEL, 2 * TOKEN, PIXEL + 1)

    def tokens(
        self, embeddings: Tensor, pooled: Tensor, coarsest: Tensor, present: Tensor | None
    ) -> Tensor:
        """Unit embeddings (B, K, 512) and mask-pooled features to tokens (B, K, 64).

        `coarsest` (B, M, 64) holds the keyframe's cells at stride 32.
        """
        tokens = self.norm(self.embedding(embeddings * EMBEDDING**0.5) + self.appearance(pooled))
        tokens, present = (
            layers.with_background(tokens, self.background),
            layers.pad_present(present),
        )
        for among_objects, to_keyframe in zip(self.among_objects, self.to_keyframe, strict=True):
            tokens = among_objects(tokens, tokens, present)
            tokens = to_keyframe(tokens, coarsest)
        return tokens[:, 1:]

    def kernels(self, tokens: Tensor, pixel_map: Tensor, masks: Tensor) -> Tensor:
        """(B, K, 33): a 1×1 convolution and its bias for each object."""
        return self.kernel(
            torch.cat([tokens, pool(pixel_map, masks), pool(pixel_map, 1 - masks)], 2)
        )


def apply_kernels(kernels: Tensor, cells: Tensor) -> Tensor:
    """(B, K, 33) on (B, 32, h, w) gives logits (B, K, h, w)."""
    logits = kernels[..., :PIXEL] @ cells.flatten(2) + kernels[..., PIXEL:]
    return logits.reshape(cells.shape[0], -1, cells.shape[2], cells.shape[3])
