"""The whole fast network. It sees each object in a square crop of its own window, of any side."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovseg_cli.training.network import layers, motion, windows
from ovseg_cli.training.network.backbone import Backbone
from ovseg_cli.training.network.head import LOGIT_LIMIT, Head, Prior, View, pool_probabilities
from ovseg_cli.training.network.identity import IdentityEncoder
from ovseg_cli.training.network.memory import VALUE, KeyEncoder, Keys, Memory
from ovseg_cli.training.network.motion import Forecast, Location, MotionFilter
from ovseg_cli.training.network.parts import Parts
from ovseg_cli.training.network.pixel_decoder import PixelDecoder
from ovseg_cli.training.network.projection import Projection, apply_kernels, pool
from ovseg_cli.training.network.rivals import Rivals

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
VERSION_2_LAYERS = ("motion.", "identity.", "head.stem.", "head.offsets.", "head.realigned.")


class Encoding(NamedTuple):
    """Of images alone, before any object is considered."""

    colors: Tensor  # at stride 2
    stem: Tensor
    pyramid: list[Tensor]  # at strides 4 to 32


class Anchor(NamedTuple):
    """Set on a keyframe. Every tensor has a row for each object."""

    tokens: Tensor
    texts: Tensor
    kernels: Tensor
    key_cells: Tensor
    key_prototypes: Tensor


class Recent(NamedTuple):
    """Replaced on every frame. Every tensor has a row for each object."""

    logits: Tensor  # (N, 1, S, S)
    colors: Tensor  # (N, 3, S/2, S/2)
    quality: Tensor  # (N, 2): predicted IoU, and the probability of being visible
    cells: Tensor
    prototypes: Tensor


class Step(NamedTuple):
    recent: Recent
    location: Location
    raw_logits: Tensor  # before they are limited, for the losses
    quality_logits: Tensor
    response: Tensor  # (N, 1, S/4, S/4) of the keyframe's kernels alone


class Aggregator(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.parts = parts
        self.backbone = Backbone()
        self.projection = Projection(parts)
        self.decoder = PixelDecoder(parts)
        self.keys = KeyEncoder()
        self.key_memory, self.recent_memory = Memory(locality=2.0), Memory(locality=6.0)
        self.head = Head()
        self.motion = MotionFilter()
        self.identity = IdentityEncoder()
        for name, values in (("mean", IMAGENET_MEAN), ("deviation", IMAGENET_DEVIATION)):
            self.register_buffer(name, 255 * torch.tensor(values).view(3, 1, 1), persistent=False)

    def load_weights(self, weights: dict[str, Tensor]) -> bool:
        """Return whether they are complete. Version 1 lacks some layers, which stay as they are."""
        own = self.state_dict()
        self.load_state_dict({n: own[n] for n in own if n.startswith(VERSION_2_LAYERS)} | weights)
        return len(weights) == len(own)

    def encode(self, images: Tensor) -> Encoding:
        """(N, 3, H, W) from 0 to 255, with sides that are multiples of 32."""
        colors = (images - self.mean) / self.deviation
        with layers.use_half_precision(colors):
            stem, *maps = self.backbone(layers.use_channels_last(colors))
            return Encoding(layers.halve(colors), stem, self.decoder.project(maps))

    def project_objects(
        self, encoding: Encoding, masks: Tensor, embeddings: Tensor, present: Tensor | None
    ) -> Tensor:
        """Embeddings (B, K, 512) to tokens (B, K, 64).

        The encoding and masks are of B frames with K masks each, or of B·K crops with one each.
        """
        groups = embeddings.shape[0]
        pooled = _pool_pyramid(encoding, masks).reshape(groups, -1, layers.TOKEN + layers.PIXEL)
        cells = layers.as_tokens(encoding.pyramid[3].float()).reshape(groups, -1, layers.TOKEN)
        return self.projection.tokens(embeddings, pooled, cells, present)

    def embed_identity(self, encoding: Encoding, masks: Tensor) -> Tensor:
        pooled = _pool_pyramid(encoding, masks)
        return self.identity(encoding.colors, encoding.pyramid[0].float(), pooled, masks)

    def decode(
        self, encoding: Encoding, tokens: Tensor, texts: Tensor, present: Tensor | None
    ) -> View:
        with layers.use_half_precision(tokens):
            pixels, context = self.decoder(encoding.pyramid, tokens, texts, present)
            return View(encoding.colors, encoding.stem, pixels, layers.double(context))

    def remember(
        self, encoding: Encoding, masks: Tensor, tokens: Tensor, texts: Tensor
    ) -> tuple[Anchor, Recent]:
        """`masks` (N, 1, S, S) run from 0 to 1 over the crops. Tokens and texts are (N, C)."""
        view = self.decode(encoding, tokens[:, None], texts[:, None], None)
        coarse = functional.avg_pool2d(masks, 4)
        kernels = self.projection.kernels(tokens[:, None], view.pixels.float(), coarse)[:, 0]
        keys = self._encode_keys(view)
        anchor = Anchor(tokens, texts, kernels, *self.key_memory.write(keys, coarse))
        logits, quality = LOGIT_LIMIT * (2 * masks - 1), torch.ones_like(tokens[:, :2])
        return anchor, Recent(logits, view.colors, quality, *self.recent_memory.write(keys, coarse))

    def locate(self, masks: Tensor, boxes: Tensor, cell: Tensor) -> Location:
        """The keyframe's location. `masks` cover `motion.make_keyframe_windows(boxes, cell)`."""
        occupancy = motion.compute_occupancy(functional.avg_pool2d(masks, 4))
        keyframe_windows = motion.make_keyframe_windows(boxes, cell)
        return Location(keyframe_windows, boxes, occupancy, self.motion.start(boxes, cell))

    def forecast(self, last: Location, flow: Tensor, cell: Tensor) -> Forecast:
        return motion.forecast_motion(last, flow if self.parts.flow else 0 * flow, cell)

    def advance(
        self,
        encoding: Encoding,
        flow: Tensor,
        cell: Tensor,
        anchor: Anchor,
        last: Recent,
        location: Location,
        forecast: Forecast,
        rivals: Rivals,
    ) -> Step:
        """`encoding` is of crops of the forecast's windows."""
        side = int(last.logits.shape[2])
        if not self.parts.rivals:
            rivals = Rivals(*(0 * tensor for tensor in rivals))
        tokens = torch.cat([anchor.tokens[:, None], rivals.rival_tokens], 1)
        present = functional.pad(rivals.has_rival, (1, 0), value=1.0) > 0
        texts = anchor.texts[:, None].expand(-1, int(tokens.shape[1]), -1)
        view = self.decode(encoding, tokens, texts, present)
        keys = self._encode_keys(view)
        with torch.no_grad():
            flow = flow if self.parts.flow else 0 * flow
            positions, deformation = _trace_flow(flow, location.windows, forecast, side)
        recalled, similarity = self._read_memories(keys, positions, anchor, last)
        response = apply_kernels(anchor.kernels[:, None], view.pixels.float())
        others = functional.interpolate(rivals.rival_occupancy, (side // 4,) * 2, mode="bilinear")
        hints = torch.cat([response / 4, 2 * others, similarity, deformation], 1)
        prior = Prior(last.logits, last.colors, positions, last.quality)
        with layers.use_half_precision(hints):
            raw_logits, quality_logits = self.head(view, prior, hints, recalled, anchor.tokens)
        logits = raw_logits.clamp(-LOGIT_LIMIT, LOGIT_LIMIT)
        quality = quality_logits.detach().sigmoid()
        pooled, qualities = pool_probabilities(raw_logits), torch.cat([last.quality, quality], 1)
        location = self.motion.update(location, forecast, logits, pooled, qualities, cell)
        recent = Recent(logits, view.colors, quality, *self.recent_memory.write(keys, pooled))
        return Step(recent, location, raw_logits, quality_logits, response)

    def _encode_keys(self, view: View) -> Keys:
        with layers.use_half_precision(view.colors):
            return self.keys(view.context, view.pixels, view.colors)

    def _read_memories(
        self, keys: Keys, positions: Tensor, anchor: Anchor, last: Recent
    ) -> tuple[Tensor, Tensor]:
        if not self.parts.memory:
            return 0 * keys.coarse[:, : 2 * VALUE], 0 * keys.fine[:, :2]
        positions = layers.halve(layers.halve(positions))
        grid = windows.make_unit_grid(int(positions.shape[2]), positions).permute(2, 0, 1)
        grid = grid.expand_as(positions)
        old = self.key_memory.read(keys, grid, anchor.key_cells, anchor.key_prototypes)
        new = self.recent_memory.read(keys, positions, last.cells, last.prototypes)
        return torch.cat([old[0], new[0]], 1), torch.cat([old[1], new[1]], 1)


def _pool_pyramid(encoding: Encoding, masks: Tensor) -> Tensor:
    at_8 = functional.avg_pool2d(masks, 8)
    levels = (encoding.pyramid[1], at_8), (encoding.pyramid[2], functional.avg_pool2d(at_8, 2))
    return torch.cat([pool(cells.float(), weights) for cells, weights in levels], 2)


def _trace_flow(
    flow: Tensor, last_windows: Tensor, forecast: Forecast, side: int
) -> tuple[Tensor, Tensor]:
    """Where each pixel was in the last window (N, 2, S/2, S/2), and the flow as a cue to edges.

    The flow gives the object's deformation, and the forecast its displacement as a whole.
    """
    search = forecast.search_windows
    steps = windows.sample_frames(flow, windows.make_points(search, side // 4))
    size, last_size = (windows.get_sizes(box)[:, :, None, None] for box in (search, last_windows))
    deformation = 2 * (20 * (steps - steps.mean((2, 3), keepdim=True)) / size).tanh()
    start = search[:, :2] - last_windows[:, :2] + forecast.flow_displacements
    start = (start - forecast.displacements)[:, :, None, None]
    # The flow is smooth, and enlarging it is quicker than sampling it again.
    shifts = functional.interpolate((start + steps) / last_size, scale_factor=2.0, mode="bilinear")
    grid = windows.make_unit_grid(side // 2, flow).permute(2, 0, 1)
    return shifts + size / last_size * grid, deformation
