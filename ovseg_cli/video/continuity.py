"""Deciding from their content whether numbered images are a video's frames or separate photos."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.flow import backward_flow, warp
from ovseg_cli.video.image_reader import IMAGE_ERRORS, open_image, read_image

THUMBNAIL_SIZE_WH = 160, 120
MAX_WINDOW_COUNT = 5  # each of three consecutive images
MAX_CAPTURE_INTERVAL_SECONDS = 1.0
MAX_GLOBAL_MISMATCH = 0.6
MAX_LAG_RATIO = 1.5  # so that one flash does not dominate the mean
_GLOBAL_NOISE_POWER, _LOCAL_NOISE_POWER = 4, 16
# DCF names, such as IMG_0001 or DSCF0001, and the names that phones make from the date.
_CAMERA_STEM = re.compile(r"[A-Z_][A-Z0-9_]{3}\d{4}|(IMG|PXL|DSC|DJI)_[\d_]+")


@dataclass(frozen=True)
class _Limits:
    """Images are continuous if either measure is within its limit."""

    local_mismatch: float
    lag_ratio: float


# A camera's files are seldom a video's frames, so they need stronger evidence.
_CAMERA_LIMITS, _OTHER_LIMITS = _Limits(0.1, 0.85), _Limits(0.3, 0.93)


def are_continuous(paths: Sequence[Path]) -> bool:
    """`paths` are two or more images in order. Unreadable ones are no evidence either way."""
    if paths[0].suffix.lower() in (".heic", ".heif", ".hif"):
        return False
    first_time, last_time = _read_capture_time(paths[0]), _read_capture_time(paths[-1])
    if first_time and last_time:
        interval = abs((last_time - first_time).total_seconds()) / (len(paths) - 1)
        if interval > MAX_CAPTURE_INTERVAL_SECONDS:
            return False
    is_camera = bool(first_time or _CAMERA_STEM.fullmatch(paths[0].stem))
    return are_windows_continuous(_sample_windows(paths), is_camera=is_camera)


def are_windows_continuous(windows: Sequence[Sequence[np.ndarray]], *, is_camera: bool) -> bool:
    """Each window has the gray thumbnails of two or three consecutive images."""
    if not windows:
        return True
    mismatches = [_measure_mismatch(window[0], window[1]) for window in windows]
    global_mismatch, local_mismatch = np.median(mismatches, axis=0)
    if global_mismatch > MAX_GLOBAL_MISMATCH:
        return False
    limits = _CAMERA_LIMITS if is_camera else _OTHER_LIMITS
    if local_mismatch <= limits.local_mismatch:
        return True
    if len(windows[0]) < 3:
        return not is_camera
    return bool(np.mean([_measure_lag_ratio(*window) for window in windows]) <= limits.lag_ratio)


def get_window_starts(image_count: int) -> list[int]:
    return np.unique(np.linspace(0, max(0, image_count - 3), MAX_WINDOW_COUNT, dtype=int)).tolist()


def _sample_windows(paths: Sequence[Path]) -> list[list[np.ndarray]]:
    @cache
    def read_thumbnail(path: Path) -> np.ndarray:
        gray = cv2.cvtColor(read_image(path), cv2.COLOR_RGB2GRAY)
        return cv2.resize(gray, THUMBNAIL_SIZE_WH, interpolation=cv2.INTER_AREA)

    windows = []
    for start in get_window_starts(len(paths)):
        with suppress(OvsegError, OSError):
            windows.append([read_thumbnail(path) for path in paths[start : start + 3]])
    return windows


def _measure_mismatch(previous: np.ndarray, current: np.ndarray) -> tuple[float, float]:
    """Return 1 - correlation of the detail after optical flow: overall, and in the worst region."""
    warped = warp(previous.astype(np.float32), backward_flow(current, previous))
    a, b = (image - cv2.blur(image, (9, 9)) for image in (current.astype(np.float32), warped))
    products = a * b, a * a, b * b
    ab, aa, bb = (product.mean() + _GLOBAL_NOISE_POWER for product in products)
    global_mismatch = 1 - ab / np.sqrt(aa * bb)
    ab, aa, bb = (cv2.blur(product, (15, 15)) + _LOCAL_NOISE_POWER for product in products)
    return float(global_mismatch), float(1 - (ab / np.sqrt(aa * bb)).min())


def _measure_lag_ratio(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> float:
    """The distance between neighbours over that across them: 1 if their order is immaterial."""
    neighbour_distance = (cv2.norm(first, second) + cv2.norm(second, third)) / 2
    return min(neighbour_distance / max(cv2.norm(first, third), 1), MAX_LAG_RATIO)


def _read_capture_time(path: Path) -> datetime | None:
    with suppress(OvsegError, *IMAGE_ERRORS), open_image(path) as image:
        if image.format != "PNG":  # whose `getexif` decodes the pixels
            text = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
            return datetime.strptime(str(text).strip("\0 "), "%Y:%m:%d %H:%M:%S")
    return None
