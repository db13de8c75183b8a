"""Layers that the detector's and the masker's graphs share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def _attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    return functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


class _FusedAttention(torch.autograd.Function):
    """Exports as ONNX Runtime's own kernel, which never holds the whole score matrix."""

    @staticmethod
    def forward(_: Any, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        return _attend(query, key, value, heads)

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, heads: int) -> Any:
        node = graph.op("com.microsoft::MultiHeadAttention", query, key, value, num_heads_i=heads)
        return node.setType(query.type().with_sizes([None, None, None]))


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Multi-head attention on (batch, tokens, channels)."""
    return (_FusedAttention.apply if torch.jit.is_tracing() else _attend)(query, key, value, heads)


def standardise(image: Tensor, mean: Sequence[float], deviation: Sequence[float]) -> Tensor:
    """(H, W, 3) uint8 to (1, 3, H, W) float."""
    centre, spread = (255 * torch.tensor(values).view(3, 1, 1) for values in (mean, deviation))
    return (image.permute(2, 0, 1)[None].float() - centre) / spread
