"""The part of the frame to which masks are cropped.

A region is a box `(x, y, width, height)` or a polygon `(x1, y1, x2, y2, x3, y3, ...)`, in pixels.
"""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from ovseg_cli.core import rle
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.mask_algebra import encode_frame_mask
from ovseg_cli.core.results import FrameMask

MAX_COORDINATE = 1_000_000


def check_region(region: Sequence[int]) -> None:
    if len(region) < 4 or len(region) % 2 or max(map(abs, region)) > MAX_COORDINATE:
        raise OvsegError(
            f"the region {format_region(region)} is neither a box X,Y,WIDTH,HEIGHT nor a polygon "
            "X1,Y1,X2,Y2,X3,Y3,... in pixels"
        )
    if len(region) == 4:
        has_area = min(region[2:]) > 0
    else:
        has_area = cv2.contourArea(cv2.convexHull(_get_vertices(region))) > 0
    if not has_area:
        raise OvsegError(f"the region {format_region(region)} has no area")


def format_region(region: Sequence[int]) -> str:
    return ",".join(map(str, region))


@lru_cache(4)
def rasterize_region(region: tuple[int, ...], size_wh: tuple[int, int]) -> np.ndarray:
    """Return (height, width) booleans, which the caller must not change."""
    check_region(region)
    canvas = np.zeros(size_wh[::-1], np.uint8)
    if len(region) == 4:
        cv2.rectangle(canvas, region, 1, cv2.FILLED)
    else:
        cv2.fillPoly(canvas, [_get_vertices(region)], 1)
    if not canvas.any():
        raise OvsegError(
            f"the region {format_region(region)} lies outside the {size_wh[0]}×{size_wh[1]} frame"
        )
    return canvas.view(bool)


def crop_to_region(
    mask: FrameMask, region: tuple[int, ...], size_wh: tuple[int, int]
) -> FrameMask | None:
    """Return `mask` itself if its box is inside `region`, and None if no pixel of it is."""
    inside = rasterize_region(region, size_wh)[mask.region]
    if inside.all():
        return mask
    if not inside.any():
        return None
    pixels = rle.decode(mask.runs, mask.box, size_wh[1]) & inside
    if not pixels.any():
        return None
    return encode_frame_mask(mask.track_id, mask.region, pixels, size_wh, mask.quality)


def _get_vertices(region: Sequence[int]) -> np.ndarray:
    return np.array(region, np.int32).reshape(-1, 2)
