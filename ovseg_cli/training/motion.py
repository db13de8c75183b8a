"""Smooth random motion for the layers of a synthetic scene."""

from dataclasses import dataclass

import cv2
import numpy as np

_CELL = 16  # pixels between the points at which a warp is computed
_KNOTS = 5


@dataclass(frozen=True)
class MotionScale:
    """Typical change per frame."""

    pixels: float
    turn: float
    zoom: float
    bend: float  # as a share of the layer's size


def _sample_random_walk(rng: np.random.Generator, frames: int, *shape: int) -> np.ndarray:
    """A walk from zero with unit steps whose direction persists."""
    steps = rng.normal(size=(frames, *shape))
    for frame in range(1, frames):
        steps[frame] = 0.8 * steps[frame - 1] + 0.6 * steps[frame]
    return steps.cumsum(0) - steps[0]


class Motion:
    """Where each pixel of each frame comes from in a source image."""

    def __init__(
        self,
        rng: np.random.Generator,
        frames: int,
        motion_scale: MotionScale,
        source_center: np.ndarray,
        source_size: np.ndarray,
        start: np.ndarray,
        scale: float,
        tilt: float,
    ) -> None:
        """`source_center` first appears at `start`, enlarged by `scale` and turned about `tilt`."""
        self.positions = start + motion_scale.pixels * _sample_random_walk(rng, frames, 2)
        angles = tilt * rng.normal() + motion_scale.turn * _sample_random_walk(rng, frames)
        zooms = _sample_random_walk(rng, frames, 1) + 0.6 * _sample_random_walk(rng, frames, 2)
        self.scales = scale * np.exp(
            np.clip(motion_scale.zoom * zooms, -0.7, 0.7) + rng.normal(0, 0.06, 2)
        )
        cos, sin = np.cos(angles), np.sin(angles)
        turns = np.stack([cos, -sin, sin, cos], 1).reshape(-1, 2, 2)
        self._inverse = turns / self.scales[:, None] * [rng.choice([-1, 1]), 1]
        bends = 0.14 * np.tanh(
            motion_scale.bend / 0.14 * _sample_random_walk(rng, frames, _KNOTS, _KNOTS, 2)
        )
        self._bends = (bends * source_size).astype(np.float32)
        self._center, self._size = source_center, source_size

    def keep_inside(self, frame_size: np.ndarray) -> None:
        """Hold a camera back at the edges of its image."""
        reach = np.minimum(frame_size / self.scales, self._size) / 2
        seen = self._center + np.einsum(
            "tj,tjk->tk", frame_size / 2 - self.positions, self._inverse
        )
        excess = seen - np.clip(seen, reach, self._size - reach)
        self.positions += np.einsum("tj,tjk->tk", excess, np.linalg.inv(self._inverse))

    def sources(self, frame: int, left: int, top: int, width: int, height: int) -> np.ndarray:
        """(height, width, 2) source coordinates for this part of the frame."""
        xs, ys = (
            origin + (np.arange(-1, length // _CELL + 2) + 0.5) * _CELL - 0.5
            for origin, length in ((left, width), (top, height))
        )
        offsets = (np.stack(np.meshgrid(xs, ys), 2) - self.positions[frame]) @ self._inverse[frame]
        knots = ((offsets / self._size + 0.5) * (_KNOTS - 1)).astype(np.float32)
        bends = _remap(self._bends[frame], knots, cv2.INTER_CUBIC)
        coarse = (self._center + offsets + bends).astype(np.float32)
        dense = cv2.resize(coarse, None, fx=_CELL, fy=_CELL, interpolation=cv2.INTER_LINEAR)
        return dense[_CELL : _CELL + height, _CELL : _CELL + width]


def _remap(field: np.ndarray, points: np.ndarray, interpolation: int) -> np.ndarray:
    return cv2.remap(
        field, points[..., 0], points[..., 1], interpolation, None, cv2.BORDER_REPLICATE
    )
