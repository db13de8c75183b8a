"""MobileNetV4-Conv-Small down to stride 16, named as its published checkpoint names it."""

from collections import OrderedDict

from torch import Tensor, nn

STEM_CHANNELS = 32  # at stride 2
CHANNELS = (32, 64, 96)  # at strides 4, 8 and 16


def _unit(
    inputs: int,
    outputs: int,
    size: int = 1,
    stride: int = 1,
    *,
    depthwise: bool = False,
    linear: bool = False,
    norm: str = "bn",
) -> nn.Sequential:
    groups = inputs if depthwise else 1
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    layers["conv"] = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    layers[norm] = nn.BatchNorm2d(outputs)
    if not linear:
        layers["relu"] = nn.ReLU(inplace=True)
    return nn.Sequential(layers)


class _InvertedBottleneck(nn.Module):
    def __init__(self, inputs: int, wide: int, start: int, middle: int, stride: int = 1) -> None:
        super().__init__()
        self.residual = stride == 1
        if start:
            self.dw_start = _unit(inputs, inputs, start, depthwise=True, linear=True)
        self.pw_exp = _unit(inputs, wide)
        if middle:
            self.dw_mid = _unit(wide, wide, middle, stride, depthwise=True)
        self.pw_proj = _unit(wide, CHANNELS[2], linear=True)

    def forward(self, cells: Tensor) -> Tensor:
        result = cells
        for unit in self.children():
            result = unit(result)
        return cells + result if self.residual else result


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_stem = nn.Conv2d(3, STEM_CHANNELS, 3, 2, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(STEM_CHANNELS)
        self.blocks = nn.ModuleList(
            [
                nn.Sequential(_unit(32, 32, 3, 2, norm="bn1"), _unit(32, 32, norm="bn1")),
                nn.Sequential(_unit(32, 96, 3, 2, norm="bn1"), _unit(96, 64, norm="bn1")),
                nn.Sequential(
                    _InvertedBottleneck(64, 192, start=5, middle=5, stride=2),
                    *(_InvertedBottleneck(96, 192, start=0, middle=3) for _ in range(4)),
                    _InvertedBottleneck(96, 384, start=3, middle=0),
                ),
            ]
        )

    def load_published(self, published: dict[str, Tensor]) -> None:
        self.load_state_dict({name: published[name] for name in self.state_dict()})

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """The maps at strides 2, 4, 8 and 16."""
        maps = [self.bn1(self.conv_stem(pixels)).relu()]
        for stage in self.blocks:
            maps.append(stage(maps[-1]))
        return maps
