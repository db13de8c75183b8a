"""Propagating backward from keyframes, to label newcomers from their entrance and reduce drift."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from ovseg_cli.core.geometry import box_areas
from ovseg_cli.core.masks import blend, estimate_iou
from ovseg_cli.core.settings import (
    INVISIBLE_TIMEOUT,
    MIN_PREDICTED_IOU,
    SAME_OBJECT_IOU,
    Interpolation,
)
from ovseg_cli.models.aggregator import Arrays
from ovseg_cli.tracking.frame_buffer import BufferedFrame, MaskEstimate
from ovseg_cli.tracking.interpolation import interpolate_masks
from ovseg_cli.tracking.propagation import PropagationResult, Propagator

MIN_DIRECTION_WEIGHT = 0.05  # of a direction that missed the keyframe at its far end
BOX_AREAS, GOOD_KEYFRAME_IOUS = (0.005, 0.05), (0.7, 0.92)  # small masks never agree as exactly


@dataclass
class _BackwardPass:
    start: MaskEstimate
    memory: Arrays
    visible_at: float  # the earliest time so far
    steps: list[tuple[BufferedFrame, MaskEstimate]] = field(default_factory=list)  # latest first

    @property
    def last(self) -> MaskEstimate:
        return self.steps[-1][1] if self.steps else self.start


def propagate_backward(
    frames: Sequence[BufferedFrame],
    tracklet_ids: Collection[int],
    propagator: Propagator,
    interpolation: Interpolation,
    *,
    only_on_drift: bool,
    stride: int,
) -> None:
    """Revise these tracklets' estimates, from each keyframe mask that has not yet been used.

    `only_on_drift` skips an interval whose forward mask agreed with the keyframe.
    `stride` is 1 or 2.
    """
    passes: dict[int, _BackwardPass] = {}
    processed = [(frame, frame.working) for frame in frames if frame.working]
    while len(processed) > 1:
        later, later_working = processed.pop()
        for key, estimate in later.estimates.items():
            if estimate.memory and key in tracklet_ids:
                if _needs_revision(estimate, interpolation, only_on_drift):
                    passes[key] = _BackwardPass(estimate, estimate.memory, later.seconds)
                estimate.memory = {}
        if later.is_cut:
            while passes:
                _merge_pass(*passes.popitem(), 0, interpolation)
        if not passes:
            continue
        can_skip = stride > 1 and len(processed) > 1 and _can_skip(processed[-1][0], passes)
        can_skip = can_skip and later.seconds - processed[-2][0].seconds < INVISIBLE_TIMEOUT
        skipped = processed.pop()[0] if can_skip else None
        frame, working = processed[-1]
        memories = [each.memory for each in passes.values()]
        results = propagator.propagate_masks(working.with_previous(later_working), memories)
        for (key, each), result in zip(list(passes.items()), results, strict=True):
            if skipped:
                reached = {key: MaskEstimate.from_result(result, each.start.predicted_iou)}
                each.steps.append((skipped, interpolate_masks({key: each.last}, reached, 0.5)[key]))
            if (keyframe_iou := _add_step(key, each, frame, result, tracklet_ids)) is not None:
                _merge_pass(key, passes.pop(key), keyframe_iou, interpolation)
    for key, each in passes.items():
        _merge_pass(key, each, 0, interpolation)


def _needs_revision(
    estimate: MaskEstimate, interpolation: Interpolation, only_on_drift: bool
) -> bool:
    if not estimate.keyframe_iou:
        return True
    good_iou = np.interp(box_areas(estimate.mask.box()), BOX_AREAS, GOOD_KEYFRAME_IOUS)
    has_drifted = not only_on_drift or estimate.keyframe_iou < good_iou
    return bool(interpolation is not Interpolation.CAUSAL and has_drifted)


def _can_skip(frame: BufferedFrame, passes: dict[int, _BackwardPass]) -> bool:
    """Not a frame on which a pass may start or end, as when a mask shrinks toward its entrance."""
    if frame.is_cut or any(own.keyframe_iou is not None for own in frame.estimates.values()):
        return False
    return all(
        box_areas(each.last.mask.box()) > SAME_OBJECT_IOU * box_areas(each.start.mask.box())
        for key, each in passes.items()
        if key not in frame.estimates or not frame.estimates[key].weight
    )


def _add_step(
    key: int,
    backward: _BackwardPass,
    frame: BufferedFrame,
    result: PropagationResult,
    tracklet_ids: Collection[int],
) -> float | None:
    """If the pass ends here, return its IoU with the tracklet's mask on this keyframe, or 0."""
    own = frame.estimates.get(key)
    if own and own.keyframe_iou is not None:
        return estimate_iou(own.mask, result.mask)
    estimate = MaskEstimate.from_result(result, backward.start.predicted_iou)
    if not (own and own.weight):
        others = (other for n, other in frame.estimates.items() if n in tracklet_ids)
        if any(estimate_iou(other.mask, estimate.mask) > SAME_OBJECT_IOU for other in others):
            return 0  # it has reached an earlier tracklet, or the object from behind which it came
    if (own and own.weight) or (estimate.weight and result.propagation_iou > MIN_PREDICTED_IOU):
        backward.visible_at = frame.seconds
    if backward.visible_at - frame.seconds > INVISIBLE_TIMEOUT:
        return 0
    backward.memory = result.memory
    backward.steps.append((frame, estimate))
    return None


def _merge_pass(
    key: int, backward: _BackwardPass, keyframe_iou: float, interpolation: Interpolation
) -> None:
    """Each direction counts for more near its own keyframe, and if it reached the other's mask."""
    forward_factor = MIN_DIRECTION_WEIGHT + (backward.start.keyframe_iou or 0) ** 2
    backward_factor = MIN_DIRECTION_WEIGHT + keyframe_iou**2
    for distance, (frame, estimate) in enumerate(backward.steps, 1):
        forward, nearness = frame.estimates.get(key), 1 - distance / (len(backward.steps) + 1)
        if not forward or not forward.weight:
            frame.estimates[key] = estimate
            continue
        backward_weight = nearness * estimate.weight * backward_factor
        fraction = backward_weight / (
            backward_weight + (1 - nearness) * forward.weight * forward_factor
        )
        if interpolation is Interpolation.NEAREST:
            fraction = float(nearness > 0.5)
        iou = (1 - fraction) * forward.predicted_iou + fraction * estimate.predicted_iou
        mask = blend(forward.mask, estimate.mask, fraction)
        frame.estimates[key] = MaskEstimate(mask, iou, max(forward.weight, estimate.weight))
