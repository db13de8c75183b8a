"""A person's box, points or painted mask on one frame, and the mask that they describe."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.geometry import box_ious, size_of
from ovseg_cli.core.mask_algebra import (
    MIN_REMAINING_FRACTION,
    count_shared_pixels,
    decode_region,
    decode_soft_mask,
    encode_frame_mask,
    encode_soft_mask,
)
from ovseg_cli.core.masks import SoftMask
from ovseg_cli.core.results import FrameMask
from ovseg_cli.models.masker import Point, Prompt
from ovseg_cli.tracking.mask_selection import remove_small_regions
from ovseg_cli.tracking.prompting import PromptDecoder

BOX_MARGIN = 0.02  # of the box's size, by which a mask may extend past it
MIN_KEPT_FRACTION = 0.4  # of a mask, after a negative point or after a neighbour keeps its pixels
MAX_BOX_IOU_LOSS = 0.1  # from leaving a neighbour its pixels
_RIM_KERNEL = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class UserPrompt:
    """Coordinates are in pixels.

    `mask` alone is used as it is. Negative points without `box` or `points` trim `mask`.
    """

    box: Sequence[float] | None = None  # left, top, width, height
    points: Sequence[Sequence[float]] = ()
    negative_points: Sequence[Sequence[float]] = ()
    mask: FrameMask | None = None

    @property
    def is_positive(self) -> bool:
        return self.box is not None or len(self.points) > 0

    def normalize_coordinates(self, size_wh: tuple[int, int]) -> Prompt:
        points = _read_array([*self.points, *self.negative_points], 2, "a point is X,Y") / size_wh
        is_valid, box = ((points >= 0) & (points <= 1)).all(), None
        if self.box is not None:
            start, extent = _read_array([self.box], 4, "box is X,Y,W,H").reshape(2, 2) / size_wh
            if (extent <= 0).any():
                raise OvsegError("the box's width and height must be positive")
            box = np.clip(np.hstack([start, start + extent]), 0, 1)
            is_valid &= (box[2:] > box[:2]).all()
        if not is_valid:
            raise OvsegError(f"the box or a point is outside the {size_wh[0]}×{size_wh[1]} frame")
        pairs, count = tuple((x, y) for x, y in points.tolist()), len(self.points)
        prior = decode_soft_mask(self.mask, size_wh) if self.mask else None
        return Prompt(box, pairs[:count], pairs[count:], prior)


def segment_object(
    decoder: PromptDecoder, image: np.ndarray, prompt: Prompt, neighbours: Sequence[FrameMask]
) -> FrameMask:
    """Return the object's mask, without the `neighbours` that the prompt does not claim."""
    size_wh, scored = size_of(image), decoder.predict_mask(image, prompt)
    mask = encode_soft_mask(scored.mask, size_wh, scored.predicted_iou)
    if mask and prompt.box is not None:
        mask = _clip_to_box(mask, prompt.box, prompt.inside, size_wh)
    if not mask:
        raise OvsegError("no object was found there: try a box, or more points")
    for neighbour in neighbours:
        if count_shared_pixels(mask, neighbour):
            rest = _remove_part(mask, neighbour, size_wh)
            mask = rest if rest and _satisfies_prompt(rest, mask, prompt, size_wh) else mask
    return mask


def exclude_other_objects(
    mask: FrameMask, neighbours: Sequence[FrameMask], size_wh: tuple[int, int]
) -> FrameMask:
    """Remove each neighbour that `mask` is mostly a copy of.

    For a box around a partly hidden object, the mask predictor often returns the one in front.
    """
    for other in neighbours:
        if 2 * count_shared_pixels(mask, other) > max(mask.area, other.area):
            rest = _remove_part(mask, other, size_wh)
            if not rest or rest.area < MIN_REMAINING_FRACTION * mask.area:
                raise OvsegError(
                    f"the box selects the object of track {other.track_id}: "
                    "add a point on the object that you mean"
                )
            mask = rest
    return mask


def trim_mask(
    decoder: PromptDecoder, image: np.ndarray, mask: FrameMask, points: Sequence[Point]
) -> FrameMask:
    """Remove from `mask` the part that each point lies on.

    Segmenting that part and subtracting it parted two touching COCO objects with 0.90 IoU; a
    negative point on the whole mask gave 0.79.
    """
    size_wh = size_of(image)
    extent = decode_soft_mask(mask, size_wh).box()
    if not any(_contains_point(mask, point, size_wh) for point in points):
        raise OvsegError("no negative point lies on the mask")
    for point in points:
        if not _contains_point(mask, point, size_wh):
            continue
        candidates = decoder.predict_candidates(image, Prompt(inside=(point,)), extent)
        parts = (
            encode_soft_mask(SoftMask(x, candidates.window), size_wh) for x in candidates.logits
        )
        remainders = (_remove_part(mask, part, size_wh) for part in parts if part)
        options = [
            rest for rest in remainders if rest and not _contains_point(rest, point, size_wh)
        ]
        if not options:
            raise OvsegError("no part of the mask can be separated there: give a box instead")
        # The largest part that leaves enough of the mask, or else the smallest.
        options.sort(key=lambda rest: rest.area)
        mask = next((m for m in options if m.area > MIN_KEPT_FRACTION * mask.area), options[-1])
    return mask


def _read_array(rows: Sequence[Sequence[float]], length: int, requirement: str) -> np.ndarray:
    if not all(np.shape(row) == (length,) and np.isfinite(row).all() for row in rows):
        raise OvsegError(f"{requirement} in pixels")
    return np.array(rows, float).reshape(-1, length)


def _remove_part(mask: FrameMask, part: FrameMask, size_wh: tuple[int, int]) -> FrameMask | None:
    """Also remove the thin rim of `mask` that surrounded `part`."""
    pixels, removed = (decode_region(each, mask.region, size_wh[1]) for each in (mask, part))
    rest = (pixels & ~removed).view(np.uint8)
    is_thin = cv2.morphologyEx(rest, cv2.MORPH_OPEN, _RIM_KERNEL, borderValue=(0,)) == 0
    is_rim = is_thin & (cv2.dilate(removed.view(np.uint8), _RIM_KERNEL, iterations=2) > 0)
    kept = (rest > 0) & (remove_small_regions(np.where(is_rim | (rest == 0), -1, 1)) > 0)
    return encode_frame_mask(0, mask.region, kept, size_wh, mask.quality) if kept.any() else None


def _clip_to_box(
    mask: FrameMask, box: np.ndarray, points: Sequence[Point], size_wh: tuple[int, int]
) -> FrameMask | None:
    """A point outside the box shows that the object extends past it."""
    if not all(((box[:2] <= point) & (point <= box[2:])).all() for point in points):
        return mask
    margin = BOX_MARGIN * (box[2:] - box[:2])
    corners = (box + np.hstack([-margin, margin])).clip(0, 1) * np.tile(size_wh, 2)
    left, top, right, bottom = corners.round().astype(int).tolist()
    pixels = decode_region(mask, region := np.s_[top:bottom, left:right], size_wh[1])
    return encode_frame_mask(0, region, pixels, size_wh, mask.quality) if pixels.any() else None


def _contains_point(mask: FrameMask, point: Point, size_wh: tuple[int, int]) -> bool:
    x, y = np.minimum(np.multiply(point, size_wh).astype(int), np.subtract(size_wh, 1))
    return bool(np.searchsorted(mask.runs.cumsum(), x * size_wh[1] + y, "right") % 2)


def _satisfies_prompt(
    rest: FrameMask, mask: FrameMask, prompt: Prompt, size_wh: tuple[int, int]
) -> bool:
    """Whether `rest`, a part of `mask`, describes the prompted object as well as `mask` does."""
    min_fraction = MIN_KEPT_FRACTION if prompt.box is None else MIN_REMAINING_FRACTION
    if rest.area < min_fraction * mask.area:
        return False
    if any(
        _contains_point(mask, p, size_wh) > _contains_point(rest, p, size_wh) for p in prompt.inside
    ):
        return False
    if prompt.box is None:
        return True
    boxes = np.array([decode_soft_mask(each, size_wh).box() for each in (mask, rest)])
    whole_fit, rest_fit = box_ious(boxes, prompt.box[None])[:, 0]
    return bool(whole_fit - rest_fit < MAX_BOX_IOU_LOSS)
