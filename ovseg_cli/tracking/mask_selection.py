"""Choosing one mask among the mask predictor's candidates, and cleaning it."""

from dataclasses import dataclass

import cv2
import numpy as np

from ovseg_cli.core.geometry import box_ious
from ovseg_cli.core.masks import SoftMask, mask_ious
from ovseg_cli.models.masker import Candidates

BOX_WEIGHT = 0.6
STABILITY_WEIGHT = 0.4
AGREEMENT_WEIGHT = 0.5
SMALL_REGION_FRACTION = 0.01  # of the mask's area


@dataclass(frozen=True)
class ScoredMask:
    mask: SoftMask
    predicted_iou: float


class RankedMaskCandidates:
    """The mask predictor's candidates for one box."""

    def __init__(self, candidates: Candidates, box: np.ndarray) -> None:
        self._candidates, self._window, logits = candidates, candidates.window, candidates.logits
        boxes = np.array([SoftMask(reading, self._window).box() for reading in logits])
        # The share of a mask that survives a stricter threshold.
        stability = (logits > 1).sum((1, 2)) / np.maximum((logits > -1).sum((1, 2)), 1)
        fit = box_ious(boxes, box[None])[:, 0]
        self._selection_scores = (
            candidates.qualities + BOX_WEIGHT * fit + STABILITY_WEIGHT * stability
        )

    def select_best(self, expected: SoftMask | None = None) -> ScoredMask:
        """`expected` is the tracklet's own mask, which steadies the choice over keyframes."""
        logits, scores = self._candidates.logits, self._selection_scores
        if expected is not None:
            own = expected.resampled(self._window, np.array(logits.shape[:0:-1])) > 0
            scores = scores + AGREEMENT_WEIGHT * mask_ious(logits > 0, own[None])[:, 0]
        choice = scores.argmax()
        mask = SoftMask(remove_small_regions(logits[choice]), self._window)
        return ScoredMask(mask, float(self._candidates.qualities[choice]))


def remove_small_regions(logits: np.ndarray) -> np.ndarray:
    """Remove small islands and fill small holes, which are slow to correct by hand."""
    smallest = SMALL_REGION_FRACTION * np.count_nonzero(logits > 0)
    for sign, limit in ((1, smallest), (-1, smallest / 4)):
        _, pieces, facts, _ = cv2.connectedComponentsWithStats((sign * logits > 0).view(np.uint8))
        is_small = facts[:, cv2.CC_STAT_AREA] < limit
        is_small[0] = False
        logits = np.where(is_small[pieces], -logits, logits)
    return logits
