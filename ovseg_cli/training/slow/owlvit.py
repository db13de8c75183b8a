"""OWL-ViT as two graphs: text to embedding, and image to boxes with embeddings."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovseg_cli.training.slow.layers import attend, standardise

MEAN = (0.48145466, 0.4578275, 0.40821073)
DEVIATION = (0.26862954, 0.26130258, 0.27577711)
PATCH = 32
GRID = 24


def _feed_forward(layer: Any, tokens: Tensor) -> Tensor:
    return tokens + layer.mlp(layer.layer_norm2(tokens))


class TextGraph(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.owlvit = model.owlvit

    def forward(self, ids: Tensor) -> Tensor:
        """One unpadded prompt (T,) to its unit embedding (512,)."""
        text = self.owlvit.text_model
        order = torch.arange(ids.shape[0])
        tokens = text.embeddings.token_embedding(ids) + text.embeddings.position_embedding(order)
        earlier = order[:, None] >= order
        for layer in text.encoder.layers:
            attention, normed = layer.self_attn, layer.layer_norm1(tokens)
            q, k, v = (
                project(normed).view(1, -1, attention.num_heads, attention.head_dim).transpose(1, 2)
                for project in (attention.q_proj, attention.k_proj, attention.v_proj)
            )
            mixed = functional.scaled_dot_product_attention(q, k, v, earlier)
            mixed = mixed.transpose(1, 2).reshape(-1, attention.embed_dim)
            tokens = _feed_forward(layer, tokens + attention.out_proj(mixed))
        embedding = self.owlvit.text_projection(text.final_layer_norm(tokens[-1:]))
        return functional.normalize(embedding)[0]


class DetectorGraph(nn.Module):
    """Takes any size up to 768×768 as the top-left corner of a 768×768 picture.

    Cropping the position embeddings so keeps about 10 box AP more than interpolating them.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.owlvit = model.owlvit
        self.layer_norm = model.layer_norm
        self.class_head = model.class_head
        self.box_head = model.box_head
        self.box_bias = model.compute_box_bias(GRID, GRID).view(GRID, GRID, 4)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """(H, W, 3) uint8 to a row per patch: box (cx, cy, w, h)/768, embedding, shift, scale."""
        vision = self.owlvit.vision_model
        rows, columns = image.shape[0] // PATCH, image.shape[1] // PATCH
        pixels = standardise(image, MEAN, DEVIATION).reshape(3, rows, PATCH, columns, PATCH)
        patches = pixels.permute(1, 3, 0, 2, 4).reshape(1, -1, 3 * PATCH * PATCH)
        # As a matrix product, unlike a convolution, the patch embedding can run in int8.
        patches = patches @ vision.embeddings.patch_embedding.weight.flatten(1).T
        positions = vision.embeddings.position_embedding.weight
        patches = patches + positions[1:].view(GRID, GRID, -1)[:rows, :columns].flatten(0, 1)
        summary = (vision.embeddings.class_embedding + positions[0]).view(1, 1, -1)
        tokens = vision.pre_layernorm(torch.cat([summary, patches], 1))
        for layer in vision.encoder.layers:
            attention, normed = layer.self_attn, layer.layer_norm1(tokens)
            q, k, v = attention.q_proj(normed), attention.k_proj(normed), attention.v_proj(normed)
            tokens = tokens + attention.out_proj(attend(q, k, v, attention.num_heads))
            tokens = _feed_forward(layer, tokens)
        tokens = vision.post_layernorm(tokens)
        cells = self.layer_norm(tokens[:, 1:] * tokens[:, :1])
        boxes = torch.sigmoid(self.box_head(cells) + self.box_bias[:rows, :columns].flatten(0, 1))
        embeddings = functional.normalize(self.class_head.dense0(cells), dim=2)
        scales = functional.elu(self.class_head.logit_scale(cells)) + 1
        return boxes[0], embeddings[0], self.class_head.logit_shift(cells)[0], scales[0]
