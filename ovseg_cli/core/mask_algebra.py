"""Making and combining finished masks."""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from ovseg_cli.core import rle
from ovseg_cli.core.masks import OUTSIDE, Region, SoftMask, intersect_regions
from ovseg_cli.core.results import FrameMask

MIN_REMAINING_FRACTION = 0.1  # of a covered mask; less is only a rim around the cover


def encode_frame_mask(
    track_id: int, region: Region, pixels: np.ndarray, size_wh: tuple[int, int], quality: float
) -> FrameMask:
    """`pixels` are the booleans within `region`, and not all false."""
    left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
    box = left + region[1].start, top + region[0].start, width, height
    return FrameMask(track_id, rle.encode(region, pixels, size_wh), box, quality)


def encode_array(pixels: np.ndarray, quality: float = 1.0, track_id: int = 0) -> FrameMask | None:
    """Encode the booleans of a whole frame. Return None if all are false."""
    if not pixels.any():
        return None
    size_wh = pixels.shape[1], pixels.shape[0]
    return encode_frame_mask(
        track_id, np.s_[0:, 0:], np.ascontiguousarray(pixels), size_wh, quality
    )


def encode_soft_mask(
    mask: SoftMask, size_wh: tuple[int, int], quality: float = 1.0
) -> FrameMask | None:
    raster = mask.rasterize(size_wh)
    return (
        encode_frame_mask(0, raster.region, raster.pixels, size_wh, quality)
        if raster.area
        else None
    )


def decode_soft_mask(mask: FrameMask, size_wh: tuple[int, int]) -> SoftMask:
    """One logit for each pixel of the mask's box, and of a border of one pixel."""
    pixels = np.pad(rle.decode(mask.runs, mask.box, size_wh[1]), 1)
    left, top, width, height = mask.box
    window = np.array([left - 1, top - 1, left + width + 1, top + height + 1]) / np.tile(size_wh, 2)
    return SoftMask(np.where(pixels, np.float32(-OUTSIDE), np.float32(OUTSIDE)), window)


def decode_region(mask: FrameMask | None, region: Region, height: int) -> np.ndarray:
    """Return the booleans of `mask` within `region`. `height` is the frame's."""
    pixels = np.zeros([side.stop - side.start for side in region], bool)
    if mask and (common := intersect_regions(region, mask.region)):
        pixels[common[0]] = rle.decode(mask.runs, mask.box, height)[common[1]]
    return pixels


def union_masks(first: FrameMask, second: FrameMask) -> FrameMask:
    """Of two that do not overlap, so that an edge that both have is no edge."""
    total = int(first.runs.sum())
    edges = np.setxor1d(first.runs.cumsum(dtype=np.int64), second.runs.cumsum(dtype=np.int64))
    runs = np.diff(edges[edges < total], prepend=0, append=total).astype(np.uint32)
    boxes = np.array([first.box, second.box])
    start, end = boxes[:, :2].min(0), (boxes[:, :2] + boxes[:, 2:]).max(0)
    left, top, width, height = np.hstack([start, end - start]).tolist()
    return replace(first, runs=runs, box=(left, top, width, height))


def count_shared_pixels(first: FrameMask, second: FrameMask) -> int:
    """From the run lengths alone."""
    if not intersect_regions(first.region, second.region):
        return 0
    ends = first.runs.cumsum(dtype=np.int64)
    covered = np.cumsum(first.runs * (np.arange(len(ends)) % 2), dtype=np.int64)
    covered_at_edges = np.interp(second.runs.cumsum(dtype=np.int64), ends, covered, left=0)
    return round(np.diff(covered_at_edges)[::2].sum())


def compute_mask_iou(first: FrameMask, second: FrameMask) -> float:
    shared = count_shared_pixels(first, second)
    return shared / (first.area + second.area - shared)


def subtract_mask(mask: FrameMask, cover: FrameMask, size_wh: tuple[int, int]) -> FrameMask | None:
    """`mask` itself if nothing of it is covered, and None if all is."""
    common = intersect_regions(mask.region, cover.region)
    if not common or not count_shared_pixels(mask, cover):
        return mask
    pixels, covering = (rle.decode(m.runs, m.box, size_wh[1]) for m in (mask, cover))
    pixels[common[0]] &= ~covering[common[1]]
    if not pixels.any():
        return None
    return encode_frame_mask(mask.track_id, mask.region, pixels, size_wh, mask.quality)


def subtract_masks(
    mask: FrameMask, covers: Iterable[FrameMask], size_wh: tuple[int, int]
) -> FrameMask | None:
    rest: FrameMask | None = mask
    for cover in covers:
        rest = rest and subtract_mask(rest, cover, size_wh)
    return rest
