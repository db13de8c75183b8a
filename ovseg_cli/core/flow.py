"""Optical flow, the same in training and in use."""

import cv2
import numpy as np

STRIDE = 4


def make_thumbnail(image: np.ndarray) -> np.ndarray:
    """The grey, quarter-size picture that flow is measured on."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, None, fx=1 / STRIDE, fy=1 / STRIDE, interpolation=cv2.INTER_AREA)


def backward_flow(current: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Thumbnails to (2, h, w): the step from each cell to where it was, in frame fractions."""
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    solver.setFinestScale(0)
    solver.setPatchSize(6)
    solver.setPatchStride(3)
    steps = solver.calc(current, previous, None)
    return steps.transpose(2, 0, 1) / np.array(current.shape[::-1], np.float32)[:, None, None]


def warp(picture: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Move a one-channel picture of the last frame, of any size, to the current frame."""
    size_wh = picture.shape[::-1]
    places = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size_wh), sparse=True)
    xs, ys = (
        place + side * cv2.resize(step, size_wh)
        for place, side, step in zip(places, size_wh, flow, strict=True)
    )
    return cv2.remap(picture, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
