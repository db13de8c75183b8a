"""From backbone maps and keyframe tokens to the pixel map that masks are cut from."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovseg_cli.training.network import backbone, layers
from ovseg_cli.training.network.layers import EMBEDDING, HEADS, PIXEL, TOKEN, Attention
from ovseg_cli.training.network.parts import Parts


class ObjectGuidance(nn.Module):
    """SegFS: tell each coarse cell which keyframe object it resembles."""

    def __init__(self) -> None:
        super().__init__()
        self.background = nn.Parameter(torch.randn(TOKEN))
        self.key, self.value = nn.Linear(TOKEN, TOKEN), nn.Linear(TOKEN, TOKEN)
        self.log_temperature = nn.Parameter(torch.full((HEADS, 1, 1), -2.0))
        self.gate = layers.conv(2 * TOKEN, TOKEN)
        self.smooth = layers.ds_conv_gn(TOKEN, TOKEN)

    def forward(self, cells: Tensor, tokens: Tensor, present: Tensor | None) -> Tensor:
        tokens = layers.with_background(tokens, self.background)
        query, key = (
            functional.normalize(layers.split_heads(vectors), dim=3, eps=1e-4)
            for vectors in (layers.as_tokens(cells), self.key(tokens))
        )
        scores = query @ key.transpose(2, 3) / self.log_temperature.exp()
        injected = layers.mix(scores, self.value(tokens), layers.pad_present(present))
        injected = layers.as_cells(injected, cells)
        return cells + self.gate(torch.cat([cells, injected], 1)).sigmoid() * self.smooth(injected)


class DecoupledAttention(nn.Module):
    """TROY-VIS: text meets only the coarsest map, and a second step crosses scales."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(EMBEDDING, TOKEN)
        self.text_to_image, self.image_to_text, self.across_scales = (Attention() for _ in range(3))

    def forward(
        self, finer: Tensor, coarsest: Tensor, texts: Tensor, present: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        cells = layers.as_tokens(coarsest)
        # A crop has only its own object's text, so its cells need a blank one to choose against.
        texts = functional.pad(texts, (0, 0, 1, 0))
        texts = self.text_to_image(self.project(texts * EMBEDDING**0.5), cells)
        cells = self.image_to_text(cells, texts, layers.pad_present(present))
        crossed = self.across_scales(layers.as_tokens(finer), cells)
        return layers.as_cells(crossed, finer), layers.as_cells(cells, coarsest)


class PixelDecoder(nn.Module):
    def __init__(self, parts: Parts) -> None:
        super().__init__()
        block = layers.ds_conv_gn if parts.smoothing else layers.conv_relu
        self.project2 = block(backbone.CHANNELS[0], PIXEL // 2)
        self.project3 = block(backbone.CHANNELS[1], PIXEL)
        self.project4 = layers.conv(backbone.CHANNELS[2], TOKEN)
        # The published stride-32 stage would add half again to the backbone's time.
        self.project5 = nn.Sequential(
            layers.ds_conv_gn(backbone.CHANNELS[2], TOKEN, stride=2), layers.Bottleneck(TOKEN, 5)
        )
        self.decoupled = DecoupledAttention() if parts.decoupled_attention else None
        self.guidance = ObjectGuidance() if parts.guidance else None
        self.fuse4 = block(2 * TOKEN, TOKEN)
        self.narrow4 = layers.conv(TOKEN, PIXEL)
        self.fuse3 = block(2 * PIXEL, PIXEL)
        self.fuse2 = block(PIXEL + PIXEL // 2, PIXEL)

    def project(self, maps: list[Tensor]) -> list[Tensor]:
        """Backbone maps to P2 to P5, which do not yet depend on any object."""
        fine, middle, coarse = maps
        return [
            self.project2(fine),
            self.project3(middle),
            self.project4(coarse),
            self.project5(coarse),
        ]

    def forward(
        self, pyramid: list[Tensor], tokens: Tensor, texts: Tensor, present: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The pixel map (B, 32, H/4, W/4), and the context map (B, 64, H/16, W/16)."""
        p2, p3, p4, p5 = pyramid
        if self.decoupled:
            p4, p5 = self.decoupled(p4, p5, texts, present)
        if self.guidance:
            p5 = self.guidance(p5, tokens, present)
        p4 = self.fuse4(torch.cat([layers.double(p5)[..., : p4.shape[2], : p4.shape[3]], p4], 1))
        p3 = self.fuse3(torch.cat([layers.double(self.narrow4(p4)), p3], 1))
        return self.fuse2(torch.cat([layers.double(p3), p2], 1)), p4
