"""Choosing the tiles on which to run the detector again, from the small objects seen so far."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from ovseg_cli.core.geometry import box_areas, from_window, to_window
from ovseg_cli.core.settings import SMALL_OBJECT_SIZE
from ovseg_cli.detection.protocol import Detection

TILE_FRACTION = 0.56  # of each side of its parent, so that four tiles cover it with an overlap
_STARTS = np.array(list(product(np.linspace(0, 1 - TILE_FRACTION, 3), repeat=2)))
_TILES = np.hstack([_STARTS, _STARTS + TILE_FRACTION])
_EDGE = 0.01


def select_tiles(
    detections: Sequence[Detection], window: np.ndarray, aspect: float, min_count: float
) -> list[tuple[float, np.ndarray]]:
    """Cover the small objects in `window`, whose width over height is `aspect`, greedily.

    Returns tiles, each with the expected number of small objects that it adds, which is at least
    `min_count`.
    """
    boxes = to_window(np.reshape([found.box for found in detections], (-1, 4)), window)
    weights = is_small(boxes, aspect) * [found.probability for found in detections]
    starts_inside = (boxes[:, :2] >= _TILES[:, None, :2] - 1e-6).all(2)
    is_inside = starts_inside & (boxes[:, 2:] <= _TILES[:, None, 2:] + 1e-6).all(2)
    tiles = []
    while (counts := is_inside @ weights).max() >= min_count:
        tiles.append((float(counts.max()), from_window(_TILES[counts.argmax()], window)))
        weights = weights * ~is_inside[counts.argmax()]
    return tiles


def is_small(boxes: np.ndarray, aspect: float) -> np.ndarray:
    """`boxes` (..., 4) are in an image whose width over height is `aspect`."""
    return box_areas(boxes) * min(aspect, 1 / aspect) < SMALL_OBJECT_SIZE**2


def is_whole_in_tile(box: np.ndarray, tile: np.ndarray) -> bool:
    """A box that reaches a side of the tile within the image may be a part of something."""
    is_inner_side = (tile > 1e-6) & (tile < 1 - 1e-6)
    return not ((np.abs(box - tile) < _EDGE * (tile[2] - tile[0])) & is_inner_side).any()
