"""An embedding that tells an object from its lookalikes, for linking its tracklets."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovseg_cli.training.network import layers
from ovseg_cli.training.network.layers import PIXEL, TOKEN
from ovseg_cli.training.network.projection import pool

IDENTITY_SIZE = 32


class IdentityEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.texture = nn.Sequential(
            layers.conv_relu(PIXEL // 2 + 3, TOKEN), layers.conv_relu(TOKEN, TOKEN)
        )
        self.embedding = layers.feed_forward(2 * TOKEN + PIXEL, 2 * TOKEN, IDENTITY_SIZE)

    def forward(self, colors: Tensor, fine: Tensor, pooled: Tensor, masks: Tensor) -> Tensor:
        """Unit vectors, from the stride-4 map `fine` and the `pooled` coarser ones."""
        texture = self.texture(torch.cat([fine, layers.halve(colors)], 1))
        features = torch.cat([pool(texture, functional.avg_pool2d(masks, 4)), pooled], 2)
        return functional.normalize(self.embedding(features[:, 0]), dim=1, eps=1e-4)
