"""SAM 2.1's prompt encoder and mask decoder as one graph."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovseg_cli.training.slow.layers import attend


def _cross(attention: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    q, k, v = attention.q_proj(query), attention.k_proj(key), attention.v_proj(value)
    return attention.o_proj(attend(q, k, v, attention.num_attention_heads))


class DecoderGraph(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.shared_image_embedding = model.shared_image_embedding
        self.prompt_encoder = model.prompt_encoder
        self.mask_decoder = model.mask_decoder

    def forward(
        self,
        coarse: Tensor,
        middle: Tensor,
        fine: Tensor,
        region: Tensor,
        points: Tensor,
        kinds: Tensor,
        prior: Tensor,
        has_prior: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """For each of N prompts, four masks as logits (N, 4, 4h, 4w) and their predicted IoUs.

        It reads only the h × w coarse cells of `region`: left, top, right and bottom. `points`
        (N, P, 2) run from 0 to 1 over the whole picture. `kinds` (P,): -1 padding, 0 outside, 1
        inside, 2 and 3 a box's corners. `prior` holds logits (N, 1, 4h, 4w), or (N, 1, 4, 4) when
        it is unused.
        """
        prompts, decoder, count = self.prompt_encoder, self.mask_decoder, points.shape[0]
        left, top, right, bottom = region.unbind()
        y, x = torch.meshgrid(
            (torch.arange(coarse.shape[1])[top:bottom] + 0.5) / coarse.shape[1],
            (torch.arange(coarse.shape[2])[left:right] + 0.5) / coarse.shape[2],
            indexing="ij",
        )
        places = self._position(torch.stack([x, y], 2).reshape(1, -1, 2))
        coarse = coarse[:, top:bottom, left:right]
        middle = middle[:, :, 2 * top : 2 * bottom, 2 * left : 2 * right]
        fine = fine[:, :, 4 * top : 4 * bottom, 4 * left : 4 * right]
        height, width = coarse.shape[1:3]

        marks = self._position(points) + prompts.point_embed(kinds.clamp(min=0))
        marks = torch.where(kinds[:, None] < 0, prompts.not_a_point_embed.weight, marks)
        outputs = (decoder.obj_score_token, decoder.iou_token, decoder.mask_tokens)
        fixed = torch.cat([token.weight for token in outputs]).expand(count, -1, -1)
        dense = prompts.mask_embed(prior).permute(0, 2, 3, 1)
        cells = coarse + torch.where(has_prior, dense, prompts.no_mask_embed.weight)
        tokens, cells = self._two_way(torch.cat([fixed, marks], 1), cells.flatten(1, 2), places)

        pixels = decoder.upscale_conv1(cells.transpose(1, 2).reshape(-1, 256, height, width))
        pixels = functional.gelu(decoder.upscale_layer_norm(pixels + middle))
        pixels = functional.gelu(decoder.upscale_conv2(pixels) + fine)
        heads = decoder.output_hypernetworks_mlps
        kernels = torch.stack([head(tokens[:, 2 + n]) for n, head in enumerate(heads)], 1)
        masks = (kernels @ pixels.flatten(2)).reshape(-1, 4, 4 * height, 4 * width)
        return masks, decoder.iou_prediction_head(tokens[:, 1])

    def _position(self, points: Tensor) -> Tensor:
        angles = 2 * math.pi * ((2 * points - 1) @ self.shared_image_embedding.positional_embedding)
        return torch.cat([angles.sin(), angles.cos()], -1)

    def _two_way(self, prompt: Tensor, cells: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        transformer, tokens = self.mask_decoder.transformer, prompt
        for layer in transformer.layers:
            if layer.skip_first_layer_pe:
                tokens = _cross(layer.self_attn, tokens, tokens, tokens)
            else:
                tokens = tokens + _cross(layer.self_attn, tokens + prompt, tokens + prompt, tokens)
            tokens, placed = layer.layer_norm1(tokens), cells + places
            seen = _cross(layer.cross_attn_token_to_image, tokens + prompt, placed, cells)
            tokens = layer.layer_norm2(tokens + seen)
            tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
            told = _cross(layer.cross_attn_image_to_token, placed, tokens + prompt, tokens)
            cells = layer.layer_norm4(cells + told)
        seen = _cross(transformer.final_attn_token_to_image, tokens + prompt, cells + places, cells)
        return transformer.layer_norm_final_attn(tokens + seen), cells
