"""Masks for a frame that the network skipped, from the frames on each side of it."""

import cv2
import numpy as np

from ovseg_cli.core.masks import SoftMask, blend
from ovseg_cli.tracking.frame_buffer import MaskEstimate

MAX_GROWTH = 1.3  # more than this is an object coming into view, not one coming nearer


def interpolate_masks(
    before: dict[int, MaskEstimate], after: dict[int, MaskEstimate], progress: float
) -> dict[int, MaskEstimate]:
    """`progress` runs from 0 at `before` to 1 at `after`."""
    estimates = dict(before if progress < 0.5 else after)
    for key in before.keys() & after.keys() if 0 < progress < 1 else ():
        old, new = before[key], after[key]
        if old.weight and new.weight and not old.mask.is_empty and not new.mask.is_empty:
            quality = (1 - progress) * old.predicted_iou + progress * new.predicted_iou
            mask = _morph(old.mask, new.mask, progress)
            estimates[key] = MaskEstimate(mask, quality, min(old.weight, new.weight))
    return dict(sorted(estimates.items()))


def _morph(old: SoftMask, new: SoftMask, progress: float) -> SoftMask:
    """Each is moved and scaled to where the object should be, and then they are blended."""
    (start, start_size), (end, end_size) = _centre_and_size(old), _centre_and_size(new)
    centre = start + progress * (end - start)
    growth = np.clip(end_size / start_size, 1 / MAX_GROWTH, MAX_GROWTH)

    def moved(mask: SoftMask, origin: np.ndarray, scale: float) -> SoftMask:
        return SoftMask(
            mask.logits, ((mask.window.reshape(2, 2) - origin) * scale + centre).ravel()
        )

    return blend(
        moved(old, start, growth**progress), moved(new, end, growth ** (progress - 1)), progress
    )


def _centre_and_size(mask: SoftMask) -> tuple[np.ndarray, float]:
    moments = cv2.moments((mask.logits > 0).view(np.uint8))
    cells = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    return mask.window[:2] + cells * mask.cell, float(moments["m00"] * mask.cell.prod()) ** 0.5
