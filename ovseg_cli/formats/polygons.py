"""A mask as one polygon, with holes and separate parts joined by bridges of no width."""

import cv2
import numpy as np
from pycocotools import mask as coco

from ovseg_cli.core import rle
from ovseg_cli.core.results import FrameMask

# A tolerance is how far simplifying may move the contour. The IoU depends on its ratio to the
# mask's thickness, which is area over perimeter.
EDITABLE_TOLERANCE_RATIO = 0.15
MIN_EDITABLE_TOLERANCE_PIXELS = 1.0  # below this, every step of a slanted edge is a vertex
TRAINING_TOLERANCE_RATIO, MAX_TRAINING_TOLERANCE_PIXELS = 0.045, 1.5
MAX_TOLERANCE_RATIO = 0.5  # above this, the polygon of a thin object degenerates


def trace_edge_polygon(mask: FrameMask, height: int, tolerance: float | None = None) -> np.ndarray:
    """Return (N, 2) vertices on the corners between pixels, for tools that draw at any scale.

    If `tolerance` is None, the vertices are few enough to be edited.
    """
    pixels = rle.decode(mask.runs, mask.box, height).view(np.uint8)
    doubled = cv2.resize(pixels, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    rings = [(ring + 1) // 2 for ring in _find_rings(doubled)]
    thickness = _compute_thickness(mask, rings)
    if tolerance is None:
        tolerance = max(MIN_EDITABLE_TOLERANCE_PIXELS, EDITABLE_TOLERANCE_RATIO * thickness)
    rings = _simplify_rings(rings, tolerance, thickness)
    enclosing_rings = [ring for ring in rings if len(ring) >= 3]
    return _join_rings(enclosing_rings or rings)[0] + mask.box[:2]


def trace_pixel_polygon(
    mask: FrameMask, height: int, tolerance: float | None = None
) -> tuple[np.ndarray, float]:
    """Return (N, 2) boundary pixels, for readers that fill a polygon with its contour.

    Also return the count of pixels that the bridges add.
    """
    rings = _find_rings(rle.decode(mask.runs, mask.box, height).view(np.uint8))
    thickness = _compute_thickness(mask, rings)
    if tolerance is None:
        tolerance = min(MAX_TRAINING_TOLERANCE_PIXELS, TRAINING_TOLERANCE_RATIO * thickness)
    polygon, bridge_length = _join_rings(_simplify_rings(rings, tolerance, thickness))
    return polygon + mask.box[:2], bridge_length


def compute_polygon_iou(polygon: np.ndarray, mask: FrameMask, size_wh: tuple[int, int]) -> float:
    """Return the IoU of `mask` with an edge polygon, as pycocotools rasterizes it."""
    width, height = size_wh
    rasterized = coco.frPyObjects([polygon.ravel().tolist()], height, width)
    exact = coco.frPyObjects({"size": [height, width], "counts": mask.runs}, height, width)
    return float(coco.iou(rasterized, [exact], [0])[0, 0])


def _find_rings(pixels: np.ndarray) -> list[np.ndarray]:
    return list(cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0])


def _compute_thickness(mask: FrameMask, rings: list[np.ndarray]) -> float:
    return mask.area / max(sum(cv2.arcLength(ring, True) for ring in rings), 1)


def _simplify_rings(
    rings: list[np.ndarray], tolerance: float, thickness: float
) -> list[np.ndarray]:
    tolerance = min(tolerance, MAX_TOLERANCE_RATIO * thickness)
    return [cv2.approxPolyDP(ring, tolerance, True)[:, 0] for ring in rings]


def _join_rings(rings: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """Return one ring of at least 3 vertices, and the length of its bridges between parts."""
    polygon, *others = sorted(rings, key=len, reverse=True)
    bridge_length = 0.0
    for ring in others:
        distances = np.abs(polygon[:, None] - ring).max(2)
        start, end = divmod(int(distances.argmin()), len(ring))
        polygon = np.vstack([polygon[: start + 1], ring[end:], ring[: end + 1], polygon[start:]])
        is_hole = cv2.contourArea(ring, oriented=True) > 0
        bridge_length += 0 if is_hole else distances[start, end]
    return (np.resize(polygon, (3, 2)) if len(polygon) < 3 else polygon), bridge_length
