"""Sizes and boxes. A box is (left, top, right, bottom) in fractions of the frame."""

import math

import cv2
import numpy as np


def resize(
    image: np.ndarray, size_wh: tuple[int, int], interpolation: int = cv2.INTER_LINEAR
) -> np.ndarray:
    # Exact halving and then linear is as clean as INTER_AREA at any ratio, and far quicker.
    while image.shape[1] >= 2 * size_wh[0] and image.shape[0] >= 2 * size_wh[1]:
        half = image.shape[1] // 2, image.shape[0] // 2
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size_wh, interpolation=interpolation)


def size_of(image: np.ndarray) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def size_with_area(like_wh: tuple[int, int], area: int, multiple: int) -> tuple[int, int]:
    """A size of about `area` pixels and the shape of `like_wh`, but at most 4 times as long."""
    aspect = min(max(like_wh[0] / like_wh[1], 1 / 4), 4)
    cells = area / multiple**2
    short = max(1, round(math.sqrt(cells / max(aspect, 1 / aspect))))
    long = max(short, round(cells / short)) if abs(math.log(aspect)) > 0.1 else short
    return (
        (long * multiple, short * multiple) if aspect > 1 else (short * multiple, long * multiple)
    )


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return np.prod(np.maximum(boxes[..., 2:] - boxes[..., :2], 0), axis=-1)


def box_intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(A, 4) and (B, 4) to (A, B)."""
    starts = np.maximum(first[:, None, :2], second[:, :2])
    ends = np.minimum(first[:, None, 2:], second[:, 2:])
    return box_areas(np.concatenate([starts, ends], axis=-1))


def box_ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = box_intersections(first, second)
    return shared / np.maximum(box_areas(first)[:, None] + box_areas(second) - shared, 1e-12)


def suppress_duplicates(boxes: np.ndarray, max_iou: float) -> list[int]:
    """Non-maximum suppression of `boxes`, which are sorted best first. Returns indices."""
    is_duplicate, is_suppressed = box_ious(boxes, boxes) > max_iou, np.zeros(len(boxes), bool)
    kept = []
    for index in range(len(boxes)):
        if not is_suppressed[index]:
            kept.append(index)
            is_suppressed |= is_duplicate[index]
    return kept


def centre_of(box: np.ndarray) -> np.ndarray:
    return (box[:2] + box[2:]) / 2


def crop(image: np.ndarray, window: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixels that a box touches, and their own box."""
    size = np.array(size_of(image))
    start, end = np.floor(window[:2] * size).astype(int), np.ceil(window[2:] * size).astype(int)
    end = np.minimum(end, size)
    return image[start[1] : end[1], start[0] : end[0]], np.hstack([start / size, end / size])


def to_window(boxes: np.ndarray, window: np.ndarray) -> np.ndarray:
    return (boxes - np.tile(window[:2], 2)) / np.tile(window[2:] - window[:2], 2)


def from_window(boxes: np.ndarray, window: np.ndarray) -> np.ndarray:
    return boxes * np.tile(window[2:] - window[:2], 2) + np.tile(window[:2], 2)
