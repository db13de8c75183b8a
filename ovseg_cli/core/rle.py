"""COCO run lengths: column by column, starting with background."""

import cv2
import numpy as np
from pycocotools import mask as coco

from ovseg_cli.core.masks import Region


def encode(region: Region, pixels: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """The runs of a whole frame that is empty outside `region`, without drawing that frame."""
    width, height = size_wh
    padded = np.zeros((pixels.shape[1], pixels.shape[0] + 2), bool)
    padded[:, 1:-1] = _transposed(pixels)
    columns, rows = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), len(pixels) + 1)
    edges = columns * height + rows + (region[1].start * height + region[0].start)
    if len(pixels) == height:  # a run may go on from the foot of a column to the head of the next
        edges, repeats = np.unique(edges, return_counts=True)
        edges = edges[repeats == 1]
    edges = np.concatenate([[0], edges[edges < width * height], [width * height]])
    return (edges[1:] - edges[:-1]).astype(np.uint32)


def decode(runs: np.ndarray, box_xywh: tuple[int, int, int, int], height: int) -> np.ndarray:
    """The booleans inside the mask's bounding box."""
    left, top, box_width, box_height = box_xywh
    ends = np.clip(np.cumsum(runs, dtype=np.int64) - left * height, 0, box_width * height)
    columns = np.repeat(np.arange(len(runs)) % 2 == 1, np.diff(ends, prepend=0))
    return _transposed(columns.reshape(box_width, height)[:, top : top + box_height])


def _transposed(pixels: np.ndarray) -> np.ndarray:
    """A copy, several times as quick as NumPy's."""
    return cv2.transpose(pixels.view(np.uint8)).view(bool) if pixels.size else pixels.T


def compress(runs: np.ndarray, size_wh: tuple[int, int]) -> str:
    width, height = size_wh
    shape = coco.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    return shape["counts"].decode("ascii")
