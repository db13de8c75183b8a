"""Telling that nothing has moved, so that no model need run."""

import cv2
import numpy as np

from ovseg_cli.core.geometry import resize

SIDE = 160  # cells along the frame; each averages away its pixels' noise
MAX_CHANGE = 6  # grey levels, in any one cell


def downscale_frame(image: np.ndarray) -> np.ndarray:
    return cv2.blur(resize(image, (min(SIDE, image.shape[1]), min(SIDE, image.shape[0]))), (2, 2))


def is_static_frame(now: np.ndarray, last_processed: np.ndarray | None) -> bool:
    """Against the last frame that was looked at, so that slow change adds up."""
    return last_processed is not None and cv2.norm(now, last_processed, cv2.NORM_INF) <= MAX_CHANGE
