"""Short training videos: a clip or a still under a moving camera, with sprites that cross."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ovseg_cli.training.degradation import degrade_images
from ovseg_cli.training.motion import Motion, MotionScale
from ovseg_cli.training.pack import Item
from ovseg_cli.training.pack_reader import PackReader
from ovseg_cli.training.sprites import PasteStyle, Sprite, cut_sprite, paste_layer

CLIP_FRACTION = 0.7
FLOW_CELL_COUNT = 96 * 56  # of a whole frame, in the default preset
MAX_ITEM_OBJECTS = 200


@dataclass
class Scene:
    images: np.ndarray  # (T, H, W, 3)
    masks: np.ndarray  # (T, H, W); value k is the k-th of `vectors`, from 1
    vectors: list[tuple[np.ndarray, np.ndarray]]  # detector and text embeddings
    filmed_count: int  # the first so many are the item's own objects, and the rest sprites
    cell_pixels: float  # of its flow; more makes the scene a part of a larger frame
    camera_path: np.ndarray  # (T, 2) displacements of the background, in pixels


class SceneMaker:
    def __init__(
        self, pack_reader: PackReader, items: Sequence[Item], frames: int, size_wh: tuple[int, int]
    ) -> None:
        self._pack_reader, self._frame_count, self._size = pack_reader, frames, np.array(size_wh)
        self._clips = [item for item in items if item.is_clip]
        self._stills = [item for item in items if not item.is_clip]

    def make(self, rng: np.random.Generator) -> Scene:
        item = self._choose_item(rng, CLIP_FRACTION)
        scene = self._render_background(rng, item, is_steady=item.is_clip and rng.random() < 0.3)
        for _ in range(rng.choice([0, 1, 1, 2]) if item.is_clip else rng.integers(2, 4)):
            source = item if rng.random() < 0.3 else self._choose_item(rng, 0.5)
            length = self._size[1] * np.exp(rng.uniform(-1.5, 0.1))
            self._paste_group(rng, scene, source, length, rng.choice([1, 1, 2]))
        if rng.random() < 0.6:  # a crowd or a herd
            length = self._size[1] * np.exp(rng.uniform(-2.4, -0.9))
            self._paste_group(rng, scene, self._choose_item(rng, 0.7), length, rng.integers(2, 7))
        if rng.random() < 0.5:  # tiny objects
            length = np.exp(rng.uniform(2, 3.3))
            self._paste_group(rng, scene, self._choose_item(rng, 0.4), length, rng.integers(1, 4))
        scene.cell_pixels *= np.exp(rng.choice([rng.uniform(-0.4, 0.15), rng.uniform(0, 0.9)]))
        degrade_images(rng, scene.images, scene.camera_path)
        return scene

    def make_plain(self, rng: np.random.Generator) -> Scene:
        """Real footage as it is, for measuring. Without clips, there is only `make`."""
        if not self._clips:
            return self.make(rng)
        return self._render_background(rng, self._choose_item(rng, 1), is_steady=True)

    def _choose_item(self, rng: np.random.Generator, clip_fraction: float) -> Item:
        preferred = self._clips if rng.random() < clip_fraction else self._stills
        items = preferred or self._clips or self._stills
        return items[rng.integers(len(items))]

    def _render_background(self, rng: np.random.Generator, item: Item, *, is_steady: bool) -> Scene:
        (images, masks), count = self._pack_reader.read(item), self._frame_count
        stride = rng.choice([1, 1, 1, 2, 2, 3, 4]) * rng.choice([-1, 1])
        times = _reflect_times(rng.integers(item.frames) + stride * np.arange(count), item.frames)
        size = np.array(masks.shape[:0:-1])
        zoom = rng.uniform(0, 0.25 if is_steady else 0.5)
        # An upright image fills the frame only if most of it is cut off, so it may keep bars.
        scale = min(max(self._size / size), 1.5 * min(self._size / size)) * np.exp(zoom)
        focus = _sample_point(rng, masks[times[0]]) + rng.normal(0, 0.2, 2) * self._size / scale
        reach = self._size / scale / 2
        center = np.clip(focus, reach, np.maximum(reach, size - reach))
        speed = 0 if is_steady else rng.uniform(0, 1) ** 1.5
        bend = 0.008 * speed * (not item.is_clip)
        motion_scale = MotionScale(0.03 * self._size[0] * speed, 0.015 * speed, 0.025 * speed, bend)
        tilt = 0 if is_steady else 0.06
        motion = Motion(rng, count, motion_scale, center, size, self._size / 2, scale, tilt)
        if not is_steady and rng.random() < 0.25:  # camera shake
            motion.positions += rng.normal(0, rng.uniform(0, 0.012) * self._size[0], (count, 2))
        motion.keep_inside(self._size)
        numbers = range(1, min(len(item.labels), MAX_ITEM_OBJECTS) + 1)
        scene = Scene(
            np.empty((count, *self._size[::-1], 3), np.uint8),
            np.empty((count, *self._size[::-1]), np.uint8),
            [self._pack_reader.pack.vectors(item, number) for number in numbers],
            len(numbers),
            np.sqrt(self._size.prod() / FLOW_CELL_COUNT),
            motion.positions - motion.positions[0],
        )
        for frame, time in enumerate(times):
            sources = np.ascontiguousarray(motion.sources(frame, 0, 0, *self._size))
            scene.images[frame] = cv2.remap(images[time], sources, None, cv2.INTER_LINEAR)
            scene.masks[frame] = cv2.remap(masks[time], sources, None, cv2.INTER_NEAREST)
        scene.masks[scene.masks > len(scene.vectors)] = 0
        return scene

    def _paste_group(
        self, rng: np.random.Generator, scene: Scene, item: Item, length: float, count: int
    ) -> None:
        """`count` lookalikes of about `length` pixels, whose paths pass near one point."""
        frame_count, sprite = self._frame_count, None
        anchor = _sample_point(rng, scene.masks[0]) + rng.normal(0, 0.2, 2) * self._size
        anchor = np.clip(anchor, 0.12 * self._size, 0.88 * self._size)
        # Small objects may move by their own length on a frame, and large ones by a tenth.
        speed = np.exp(rng.uniform(-2.3, 0.2)) * (0.07 * length + 0.025 * self._size[0])
        heading, shutter = rng.normal(size=2), rng.choice([0, 0, 0.3, 0.6])
        shadow = np.array([[1, rng.normal(0, 0.6), rng.normal(0, 0.15)], [0, -0.35, 0.6]])
        shadow = shadow if rng.random() < 0.3 else None
        camera_path = scene.camera_path * (rng.random() < 0.8)
        for _ in range(count):
            if sprite is None or rng.random() < 0.35:
                sprite = cut_sprite(rng, self._pack_reader, item, 2 * frame_count)
            own_length = min(length * np.exp(rng.normal(0, 0.15)), 2 * sprite.size.max())
            sized = sprite.resize(1.2 * own_length)
            change = rng.uniform(0.1, 1) * (1 if len(sized.layers) == 1 else 0.4)
            motion_scale = MotionScale(
                speed * rng.uniform(0.1, 0.7), 0.06 * change, 0.03 * change, 0.04 * change
            )
            scale = own_length / sized.size.max()
            motion = Motion(
                rng, frame_count, motion_scale, sized.size / 2, sized.size, anchor, scale, 0.2
            )
            direction = heading if rng.random() < 0.3 else rng.normal(size=2)
            elapsed = np.arange(frame_count)[:, None] - rng.uniform(0, frame_count) * (count > 1)
            motion.positions += camera_path + 0.7 * speed * direction * elapsed
            motion.positions += rng.normal(0, 0.2 * own_length * np.sqrt(count - 1), 2)
            matrix = _make_color_matrix(rng, sized, scene.images[0], anchor)
            style = PasteStyle(matrix, shutter, shadow, rng.random() < 0.25)
            self._paste_sprite(rng, scene, sized, motion, style)

    def _paste_sprite(
        self,
        rng: np.random.Generator,
        scene: Scene,
        sprite: Sprite,
        motion: Motion,
        style: PasteStyle,
    ) -> None:
        scene.vectors.append(sprite.vectors)
        times = rng.integers(len(sprite.layers)) + rng.integers(1, 3) * np.arange(self._frame_count)
        for frame, time in enumerate(_reflect_times(times, len(sprite.layers))):
            target = scene.images[frame], scene.masks[frame], len(scene.vectors)
            paste_layer(*target, sprite.layers[time], motion, frame, style)


def _make_color_matrix(
    rng: np.random.Generator, sprite: Sprite, background: np.ndarray, point: np.ndarray
) -> np.ndarray:
    """A slight tint, and some of the background's color, so that a paste does not stand out."""
    x, y = point.astype(int)
    surroundings = background[max(y - 16, 0) : y + 16, max(x - 16, 0) : x + 16].mean((0, 1))
    layer, blend = sprite.layers[0], rng.uniform(0, 1) ** 2 * 0.7
    own = np.array(cv2.mean(layer, (layer[..., 3] > 127).view(np.uint8))[:3])
    gain = np.exp(rng.normal(0, 0.12)) * (1 - blend / 2)
    offset = own + blend * (surroundings - own) - gain * own + rng.normal(0, 6, 3)
    return np.column_stack([gain * np.eye(3), offset + rng.normal(0, 10)])


def _reflect_times(times: np.ndarray, length: int) -> np.ndarray:
    """Play on backward from either end."""
    last = max(length - 1, 1)
    return np.minimum(last - np.abs(times % (2 * last) - last), length - 1)


def _sample_point(rng: np.random.Generator, mask: np.ndarray) -> np.ndarray:
    """(x, y) on a random object, or the center if there is none."""
    sparse = mask[::4, ::4]
    if not len(numbers := np.unique(sparse[sparse > 0])):
        return np.array(mask.shape[::-1]) / 2
    return 4.0 * rng.choice(np.argwhere(sparse == rng.choice(numbers)))[::-1]
