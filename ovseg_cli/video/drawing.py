"""Drawing masks and captions on a frame."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from ovseg_cli.core import rle
from ovseg_cli.core.results import FrameMask
from ovseg_cli.video.palette import track_colour

OPACITY = 0.4
FONT = cv2.FontFace("uni")


def draw_tracks(
    image: np.ndarray, masks: Sequence[FrameMask], captions: Mapping[int, str], shown_at: int = 850
) -> None:
    """In place. Lines and letters suit a picture whose long side is shown at this many pixels."""
    scale = max(image.shape[:2]) / shown_at
    for mask in masks:
        draw_mask(image, mask, max(1, round(1.4 * scale)))
    for mask in masks:
        _draw_caption(image, mask, captions[mask.track_id], max(9, round(13 * scale)))


def draw_trail(image: np.ndarray, track_id: int, points: Sequence[tuple[int, int]]) -> None:
    thickness = max(1, round(max(image.shape[:2]) / 425))
    polyline = np.array(points, np.int32)
    cv2.polylines(image, [polyline], False, track_colour(track_id), thickness, cv2.LINE_AA)


def draw_mask(image: np.ndarray, mask: FrameMask, thickness: int, opacity: float = OPACITY) -> None:
    colour = track_colour(mask.track_id)
    pixels = rle.decode(mask.runs, mask.box, image.shape[0]).view(np.uint8)
    region = image[mask.region]
    tint = np.column_stack([(1 - opacity) * np.eye(3), opacity * np.array(colour)])
    cv2.copyTo(cv2.transform(region, tint), pixels, region)
    outlines, _ = cv2.findContours(
        pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=mask.box[:2]
    )
    cv2.drawContours(image, outlines, -1, colour, thickness, cv2.LINE_AA)


def _draw_caption(image: np.ndarray, mask: FrameMask, text: str, size: int) -> None:
    width, height = cv2.getTextSize((0, 0), text, (0, 0), FONT, size)[2] + 4, round(1.35 * size)
    left, top = max(0, min(mask.box[0], image.shape[1] - width)), max(0, mask.box[1] - height)
    image[top : top + height, left : left + width] = track_colour(mask.track_id)
    cv2.putText(image, text, (left + 2, top + size), (0, 0, 0), FONT, size)
