"""Deciding, on each frame, how much of a propagated correction to apply.

The drawn mask and the mask that it replaced (the control) are both propagated. Where the results
differ, the correction is the cause; where they agree, a difference from the stored mask is drift.
"""

import cv2
import numpy as np

from ovseg_cli.core.mask_algebra import count_shared_pixels, decode_region, encode_frame_mask
from ovseg_cli.core.results import FrameMask

# Propagation errs more with distance, so the smallest region that it may change grows too.
DISTANCE_SECONDS, MIN_REGION_FRACTIONS = (0, 1.5), (0.01, 0.3)
MAX_CHANGE_RATIO = 1.5
MAX_AREA_RATIO = 5  # of the area that those fractions refer to, to the correction's


def compute_min_region_area(
    drawn: FrameMask, replaced: FrameMask | None, stored: FrameMask, distance_seconds: float
) -> float:
    """A small correction, as with a brush, has a low limit, or it would never be propagated."""
    fraction = float(np.interp(distance_seconds, DISTANCE_SECONDS, MIN_REGION_FRACTIONS))
    return fraction * min(stored.area, MAX_AREA_RATIO * _count_changed_pixels(drawn, replaced))


def is_plausible_change(
    drawn: FrameMask, replaced: FrameMask | None, fused: FrameMask, stored: FrameMask
) -> bool:
    """A change much larger than the correction itself is a failure of propagation."""
    limit = MAX_CHANGE_RATIO * _count_changed_pixels(drawn, replaced)
    return _count_changed_pixels(fused, stored) <= limit


def _count_changed_pixels(new: FrameMask, old: FrameMask | None) -> int:
    return new.area + (old.area - 2 * count_shared_pixels(new, old) if old else 0)


def fuse_correction(
    stored: FrameMask,
    corrected: FrameMask,
    control: FrameMask | None,
    min_area: float,
    size_wh: tuple[int, int],
) -> FrameMask | None:
    """Return `stored` without the errors that it shares with `control`, or None if it has none."""
    masks = [mask for mask in (stored, corrected, control) if mask]
    rows, columns = (
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*(mask.region for mask in masks), strict=True)
    )
    old, new, baseline = (
        decode_region(mask, (rows, columns), size_wh[1]) for mask in (stored, corrected, control)
    )
    added = _select_regions(new & ~baseline, ~old, min_area) & ~old
    removed = _select_regions(baseline & ~new, old, min_area) & old
    # The stored error seldom has the control's exact contour: take all of it, and leave no rim.
    added |= _select_regions(new & ~old, added)
    removed |= _select_regions(old & ~new, removed)
    if not (added | removed).any() or not (fused := (old | added) & ~removed).any():
        return None
    quality = max(stored.quality, corrected.quality)
    return encode_frame_mask(stored.track_id, (rows, columns), fused, size_wh, quality)


def _select_regions(pixels: np.ndarray, support: np.ndarray, min_area: float = 0) -> np.ndarray:
    """Return the connected regions of `pixels` that lie mostly within `support`."""
    count, labels = cv2.connectedComponents(pixels.view(np.uint8), connectivity=4)
    areas = np.bincount(labels[pixels], minlength=count)
    supported_areas = np.bincount(labels[pixels & support], minlength=count)
    return ((2 * supported_areas > areas) & (areas >= min_area))[labels]
