"""Matching a keyframe's observations with the active tracklets."""

from collections.abc import Sequence

import numpy as np
from lap import lapjv  # SciPy's solver takes a quarter of a second to import

from ovseg_cli.core.geometry import box_ious
from ovseg_cli.core.settings import MIN_MATCH_IOU, MIN_MATCH_SIMILARITY, SAME_OBJECT_IOU
from ovseg_cli.detection.protocol import Detection


def solve_assignment(affinity: np.ndarray) -> dict[int, int]:
    """Return the row-to-column matching that maximizes the total of `affinity` (N, M).

    Pairs with `affinity <= 0` are omitted.
    """
    if not (affinity > 0).any():
        return {}
    pairs = enumerate(lapjv(-np.maximum(affinity, 0), extend_cost=True)[1].tolist())
    return {row: column for row, column in pairs if column >= 0 and affinity[row, column] > 0}


def find_nearest_detections(detections: Sequence[Detection], boxes: np.ndarray) -> set[int]:
    """The indices of the detections, however weak, that best continue `boxes` (N, 4)."""
    if not detections:
        return set()
    ious = box_ious(boxes, np.array([detection.box for detection in detections]))
    fit = ious**2 * (ious > 1.5 * MIN_MATCH_IOU) * [found.probability for found in detections]
    return set(fit.argmax(1)[fit.any(1)].tolist())


def compute_match_affinity(
    iou: float, similarity: float, *, is_same_class: bool, probability: float
) -> float:
    """A partial overlap with something unlike it means only that one has covered the other."""
    is_alike = is_same_class and similarity >= MIN_MATCH_SIMILARITY
    if iou < (MIN_MATCH_IOU if is_alike else SAME_OBJECT_IOU):
        return 0
    return iou + similarity + is_same_class * probability / 4
