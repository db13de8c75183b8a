"""Motion that neither the camera nor any tracklet explains."""

from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np

from ovseg_cli.tracking.working_frame import WorkingFrame

MIN_GRAY_CHANGE = 10
_SAMPLE_STEP = 4


def compute_novelty(frame: WorkingFrame, boxes: Iterable[np.ndarray]) -> float:
    """Return the fraction of `frame` that has changed outside `boxes`, less the camera's motion."""
    height, width = frame.thumbnail.shape
    points = _make_grid(width, height)
    steps = frame.flow[:, ::_SAMPLE_STEP, ::_SAMPLE_STEP].reshape(2, -1).T * np.float32(
        [width, height]
    )
    camera = cv2.estimateAffine2D(
        points, points + steps, method=cv2.LMEDS, maxIters=30, refineIters=0
    )[0]
    if camera is None:
        return 0
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = frame.thumbnail.copy()  # what the camera has only now uncovered counts as unchanged
    cv2.warpAffine(
        frame.previous_thumbnail, camera, (width, height), expected, flags, cv2.BORDER_TRANSPARENT
    )
    change = cv2.blur(cv2.absdiff(frame.thumbnail, expected), (3, 3))
    # Parallax, water and leaves change the whole image a little.
    is_changed = change > max(MIN_GRAY_CHANGE, 4 * cv2.mean(change)[0])
    for box in boxes:
        left, top, right, bottom = (box * (width, height, width, height)).astype(int).tolist()
        is_changed[max(top - 3, 0) : bottom + 4, max(left - 3, 0) : right + 4] = False
    return np.count_nonzero(is_changed) / is_changed.size


@cache
def _make_grid(width: int, height: int) -> np.ndarray:
    rows, columns = np.mgrid[:height:_SAMPLE_STEP, :width:_SAMPLE_STEP]
    return np.stack([columns.ravel(), rows.ravel()], 1).astype(np.float32)
