"""Objects cut out of a pack's items, and pasted into a scene along a path."""

from dataclasses import dataclass

import cv2
import numpy as np

from ovseg_cli.core.geometry import size_of
from ovseg_cli.training.motion import Motion
from ovseg_cli.training.pack import Item
from ovseg_cli.training.pack_reader import PackReader

SHAPE_FRACTION = 0.08
MAX_LAYER_SIDE = 256


@dataclass(frozen=True)
class Sprite:
    layers: list[np.ndarray]  # RGBA, all of one size: consecutive frames of a clip, or a still
    vectors: tuple[np.ndarray, np.ndarray]

    @property
    def size(self) -> np.ndarray:
        return np.array(size_of(self.layers[0]))

    def resize(self, length: float) -> Sprite:
        """With the longer side at most `length`, so that warping does not alias."""
        if (scale := length / self.size.max()) >= 1:
            return self
        size_wh = np.maximum(np.round(scale * self.size), 2).astype(int).tolist()
        layers = [cv2.resize(each, size_wh, interpolation=cv2.INTER_AREA) for each in self.layers]
        return Sprite(layers, self.vectors)


@dataclass(frozen=True)
class PasteStyle:
    color_matrix: np.ndarray  # (3, 4)
    shutter: float  # the fraction of a frame's motion that blurs it
    shadow: np.ndarray | None  # (2, 3) from the sprite to its shadow, in sprite lengths
    is_behind: bool  # the objects that are there already


def cut_sprite(rng: np.random.Generator, pack_reader: PackReader, item: Item, count: int) -> Sprite:
    """From a clip, up to `count` frames that follow the object."""
    images, masks = pack_reader.read(item)
    first = rng.integers(max(item.frames - count, 0) + 1)
    weights = np.sqrt(np.bincount(masks[first].ravel(), minlength=2)[1:])
    if rng.random() < SHAPE_FRACTION or not weights.any():
        shapes, vectors = [_draw_shape(rng, masks.shape[1:])], (np.zeros(512), np.zeros(512))
    else:
        number = 1 + rng.choice(len(weights), p=weights / weights.sum())
        shapes = [np.uint8(255) * (mask == number) for mask in masks[first : first + count]]
        vectors = pack_reader.pack.vectors(item, number)
    boxes = np.array([cv2.boundingRect(shape) for shape in shapes])
    # It ends before the object's size changes much, as when it leaves or is hidden.
    ratios = boxes[:, 2:] / boxes[0, 2:]
    boxes = boxes[: np.cumprod(((ratios > 0.55) & (ratios < 1.6)).all(1)).sum()]
    size_wh, layers = (boxes[:, 2:].max(0) + 4).tolist(), []
    for image, shape, (left, top, width, height) in zip(
        images[first:], shapes, boxes, strict=False
    ):
        center = left + width / 2 - 0.5, top + height / 2 - 0.5
        alpha = cv2.getRectSubPix(shape, size_wh, center)
        alpha[[0, -1]] = alpha[:, [0, -1]] = 0
        layers.append(np.dstack([cv2.getRectSubPix(np.asarray(image), size_wh, center), alpha]))
    return Sprite(layers, vectors).resize(MAX_LAYER_SIDE)


def _draw_shape(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Poles, frames and blobs: outlines that no class predicts."""
    mask = np.zeros(shape, np.uint8)
    corners = (rng.uniform(0.1, 0.9, (rng.integers(2, 7), 2)) * shape[::-1]).astype(np.int32)
    cv2.polylines(mask, [corners], False, (255,), int(np.exp(rng.uniform(2, 4.6))))
    return mask


def paste_layer(
    image: np.ndarray,
    mask: np.ndarray,
    number: int,
    layer: np.ndarray,
    motion: Motion,
    frame: int,
    style: PasteStyle,
) -> None:
    """Draw one frame of a sprite in place, with `number` as its value in `mask`."""
    position, length = motion.positions[frame], motion.scales[frame].max() * max(layer.shape[:2])
    smear = style.shutter * np.abs(position - motion.positions[max(frame - 1, 0)])
    smear = np.minimum(smear, length / 2)
    radius = length * (0.7 if style.shadow is None else 1) + smear.max() + 3
    left, top = np.maximum(position - radius, 0).astype(int)
    right, bottom = np.minimum(position + radius, size_of(image)).astype(int)
    if right <= left or bottom <= top:
        return
    sources = np.ascontiguousarray(motion.sources(frame, left, top, right - left, bottom - top))
    warped = cv2.remap(layer, sources, None, cv2.INTER_LINEAR)
    warped = cv2.blur(warped, tuple(1 + 2 * int(side / 2) for side in smear))
    region, alpha = np.s_[top:bottom, left:right], warped[..., 3] * np.float32(1 / 255)
    if style.shadow is not None:
        center, linear = position - (left, top), style.shadow[:, :2]
        shift = center - linear @ center + length * style.shadow[:, 2]
        shadow = cv2.warpAffine(alpha, np.column_stack([linear, shift]), size_of(warped))
        image[region] = image[region] * (1 - 0.55 * cv2.blur(shadow, (3, 3))[..., None])
    if style.is_behind:
        alpha[mask[region] > 0] = 0
    colors = cv2.transform(cv2.cvtColor(warped, cv2.COLOR_RGBA2RGB), style.color_matrix)
    image[region] = cv2.blendLinear(colors, image[region], alpha, 1 - alpha)
    mask[region][alpha > 0.5] = number
