"""Soft masks, which can be drawn with a smooth outline at any size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import cv2
import numpy as np

WHOLE_FRAME = np.array([0, 0, 1, 1], np.float32)
OUTSIDE = -8.0  # the logit of a pixel that is surely not the object
SHARP_CELL_PIXELS, MAX_BLUR = 9, 0.9
MAX_BLEND_CELLS = 448
COMPARED_CELLS = np.array([48, 48])

Region = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class RasterMask:
    region: Region  # of the frame
    pixels: np.ndarray  # booleans within `region`

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    def count_shared(self, other: RasterMask) -> int:
        if not (common := intersect_regions(self.region, other.region)):
            return 0
        return int(np.count_nonzero(self.pixels[common[0]] & other.pixels[common[1]]))

    def compute_iou(self, other: RasterMask) -> float:
        shared = self.count_shared(other)
        return shared and shared / (self.area + other.area - shared)


@dataclass(frozen=True)
class SoftMask:
    logits: np.ndarray  # (h, w) float32, positive on the object
    window: np.ndarray  # the box that the logits cover; it may reach outside the frame

    @classmethod
    def from_binary(cls, mask: np.ndarray) -> SoftMask:
        return cls(np.where(mask, -OUTSIDE, OUTSIDE).astype(np.float32), WHOLE_FRAME)

    @property
    def cell(self) -> np.ndarray:
        """The width and height of one logit's cell, in fractions of the frame."""
        return (self.window[2:] - self.window[:2]) / self.logits.shape[::-1]

    @property
    def is_empty(self) -> bool:
        return not self._bounds[2]

    def resampled(self, window: np.ndarray, cells_wh: np.ndarray) -> np.ndarray:
        """Its logits over another window."""
        step = (window[2:] - window[:2]) / cells_wh / self.cell
        first = (window[:2] - self.window[:2]) / self.cell + step / 2 - 0.5
        # A rim of one cell keeps the edge's values, where an object touches the frame's side.
        return cv2.warpAffine(
            cv2.copyMakeBorder(self.logits, 1, 1, 1, 1, cv2.BORDER_REPLICATE),
            np.array([[step[0], 0, first[0] + 1], [0, step[1], first[1] + 1]]),
            cells_wh.tolist(),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderValue=(OUTSIDE,),
        )

    def box(self, margin_cells: float = 0) -> np.ndarray:
        """The tight box within the frame; it has no area if the mask is empty."""
        return np.array(self._edges(margin_cells))

    def _edges(self, margin_cells: float = 0) -> list[float]:
        """In plain floats, which for four numbers are several times as quick as an array."""
        (left, top, width, height), (rows, columns) = self._bounds, self.logits.shape
        x0, y0, x1, y1 = self.window.tolist()
        grow, across, down = margin_cells * (width > 0), (x1 - x0) / columns, (y1 - y0) / rows
        start = x0 + (left - grow) * across, y0 + (top - grow) * down
        end = x0 + (left + width + grow) * across, y0 + (top + height + grow) * down
        return [min(max(edge, 0.0), 1.0) for edge in (*start, *end)]

    @cached_property
    def _bounds(self) -> Sequence[int]:
        return cv2.boundingRect((self.logits > 0).view(np.uint8))

    def draw_region(self, size_wh: tuple[int, int]) -> tuple[Region, np.ndarray]:
        """The part of a frame of this size that holds the object, and its logits there."""
        width, height = size_wh
        x0, y0, x1, y1 = self._edges(margin_cells=1)
        if x1 <= x0 or y1 <= y0:
            return np.s_[0:0, 0:0], np.empty((0, 0), np.float32)
        left, top = int(x0 * width), int(y0 * height)
        right, bottom = ceil(x1 * width), ceil(y1 * height)
        step = 1 / (self.cell * size_wh)
        first = ((left + 0.5, top + 0.5) - self.window[:2] * size_wh) * step - 0.5
        # Where a cell covers many pixels, its corners would show as ripples in the outline.
        blur = min(MAX_BLUR, (1 / step.min() - SHARP_CELL_PIXELS) / 8)
        logits = cv2.warpAffine(
            cv2.GaussianBlur(self.logits, (5, 5), blur) if blur > 0.2 else self.logits,
            np.array([[step[0], 0, first[0]], [0, step[1], first[1]]]),
            (right - left, bottom - top),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return np.s_[top:bottom, left:right], logits

    def rasterize(self, size_wh: tuple[int, int]) -> RasterMask:
        region, logits = self.draw_region(size_wh)
        return RasterMask(region, logits > 0)

    def draw(self, size_wh: tuple[int, int]) -> np.ndarray:
        """Logits over a whole frame."""
        canvas = np.full(size_wh[::-1], OUTSIDE, np.float32)
        region, logits = self.draw_region(size_wh)
        canvas[region] = logits
        return canvas


def blend(first: SoftMask, second: SoftMask, weight: float) -> SoftMask:
    """`weight` is the second's share. The two may cover different windows."""
    window = np.hstack(
        [np.minimum(first.window, second.window)[:2], np.maximum(first.window, second.window)[2:]]
    )
    cell = np.minimum(first.cell, second.cell)
    cells_wh = np.minimum(np.ceil((window[2:] - window[:2]) / cell), MAX_BLEND_CELLS).astype(int)
    ours, theirs = (mask.resampled(window, cells_wh) for mask in (first, second))
    return SoftMask((1 - weight) * ours + weight * theirs, window)


def intersect_regions(first: Region, second: Region) -> tuple[Region, Region] | None:
    """Where two regions overlap, in the coordinates of each."""
    top, bottom = max(first[0].start, second[0].start), min(first[0].stop, second[0].stop)
    left, right = max(first[1].start, second[1].start), min(first[1].stop, second[1].stop)
    if bottom <= top or right <= left:
        return None

    def within(region: Region) -> Region:
        y, x = region[0].start, region[1].start
        return np.s_[top - y : bottom - y, left - x : right - x]

    return within(first), within(second)


def mask_ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(A, H, W) and (B, H, W) booleans to (A, B)."""
    pixel_count = first.shape[1] * first.shape[2]
    a, b = (masks.reshape(-1, pixel_count).astype(np.float32) for masks in (first, second))
    shared = a @ b.T
    return shared / np.maximum(a.sum(1)[:, None] + b.sum(1) - shared, 1)


def estimate_iou(first: SoftMask, second: SoftMask) -> float:
    lefts, tops, rights, bottoms = zip(first._edges(), second._edges(), strict=True)
    if max(lefts) >= min(rights) or max(tops) >= min(bottoms):
        return 0
    window = np.array([min(lefts), min(tops), max(rights), max(bottoms)])
    ours, theirs = (mask.resampled(window, COMPARED_CELLS) > 0 for mask in (first, second))
    return int(np.count_nonzero(ours & theirs)) / max(int(np.count_nonzero(ours | theirs)), 1)
