"""Reading image files, one or a sequence."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.video.frames import FrameReader, Picture, check_size
from ovseg_cli.video.heif import is_heif, read_heif_image, read_heif_size
from ovseg_cli.video.tone_mapping import (
    ValueRange,
    choose_background,
    measure_value_range,
    remove_alpha,
    spread_to_uint8,
)

AS_STORED = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION  # as datasets draw their masks
UPRIGHT = cv2.IMREAD_COLOR_RGB
RANGE_SAMPLE_COUNT = 8
# Pillow's exceptions for a damaged file.
IMAGE_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError)
# OpenCV decodes these faster than Pillow, and keeps 16-bit colour.
_OPENCV_FORMATS = ("JPEG", "MPO", "BMP", "WEBP", "AVIF")
_DEEP_OPENCV_FORMATS = ("PNG", "TIFF", "PPM", "JPEG2000")

Image.MAX_IMAGE_PIXELS = None  # `check_size` enforces the limit
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # about damaged metadata
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


@dataclass(frozen=True)
class ImageHeader:
    format_name: str
    size_wh: tuple[int, int]  # without EXIF orientation
    is_animated: bool = False
    needs_pillow: bool = False


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    with path.open("rb") as file:
        try:
            image = Image.open(file)
        except IMAGE_ERRORS as error:
            raise OvsegError(f"{path} is not an image") from error
        with image:
            yield image


def read_header(path: Path) -> ImageHeader:
    try:
        with open_image(path) as image:
            format_name = image.format or ""
            needs_pillow = (
                format_name not in (*_OPENCV_FORMATS, *_DEEP_OPENCV_FORMATS)
                or image.has_transparency_data
                or image.mode in ("I", "F")
            )
            return ImageHeader(format_name, image.size, _is_animated(image), needs_pillow)
    except OvsegError:
        if not is_heif(path):
            raise
    return ImageHeader("HEIF", read_heif_size(path))


def _is_animated(image: Image.Image) -> bool:
    """The further images of an MPO or a HEIF, and the smaller pages of a TIFF, are not frames."""
    if image.format in ("MPO", "HEIF") or not getattr(image, "is_animated", False):
        return False
    if image.format != "TIFF":
        return True
    size_wh = image.size
    with suppress(*IMAGE_ERRORS):  # EOFError after the last page
        while True:
            image.seek(image.tell() + 1)
            if image.size == size_wh:
                return True
    return False


def read_image(path: Path, flags: int = UPRIGHT) -> np.ndarray:
    """Return (H, W, 3) uint8 RGB."""
    return convert_to_rgb(_decode_file(path, flags))


def convert_to_rgb(
    pixels: np.ndarray, clip_range: ValueRange | None = None, background: int | None = None
) -> np.ndarray:
    """`pixels` is gray or RGB of any depth, or uint8 RGBA."""
    if pixels.dtype != np.uint8:
        pixels = spread_to_uint8(pixels, clip_range)
    if pixels.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    if pixels.shape[2] == 4:
        return remove_alpha(pixels, choose_background(pixels) if background is None else background)
    return pixels


def decode_with_pillow(image: Image.Image, flags: int = UPRIGHT) -> np.ndarray:
    """Return the current frame of `image`, in a form that `convert_to_rgb` accepts."""
    if not flags & cv2.IMREAD_IGNORE_ORIENTATION:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        pixels = np.array(image)
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    return np.array(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def _decode_file(path: Path, flags: int) -> np.ndarray:
    header = read_header(path)
    check_size(path, *header.size_wh)
    if header.is_animated:
        raise OvsegError(f"{path} has several frames, where one image is expected")
    if header.format_name == "HEIF":
        return read_heif_image(path)
    pixels = None
    if header.needs_pillow:
        with open_image(path) as image, suppress(*IMAGE_ERRORS):
            pixels = decode_with_pillow(image, flags)
    else:
        depth_flag = cv2.IMREAD_ANYDEPTH if header.format_name in _DEEP_OPENCV_FORMATS else 0
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags | depth_flag)
    if pixels is None:
        raise OvsegError(f"{path} is damaged, or a kind of image that cannot be decoded")
    return pixels


def write_image(path: Path, image: np.ndarray) -> None:
    """In the format that the suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].data)


class ImageReader(FrameReader):
    """The value range and the background are shared by all frames, to avoid flicker."""

    def __init__(self, paths: Sequence[Path], frame_rate: float, flags: int = UPRIGHT) -> None:
        self._paths, self._flags, self.frame_rate, self.warnings = paths, flags, frame_rate, []
        self._shape: tuple[int, ...] | None = None

    def estimate_length(self) -> int:
        return len(self._paths)

    def pictures(self) -> Iterator[Picture]:
        for index in range(self.estimate_length()):
            yield index / self.frame_rate, partial(self._read_frame, index)

    def _decode_frame(self, index: int) -> np.ndarray:
        return _decode_file(self._paths[index], self._flags)

    def _read_frame(self, index: int) -> np.ndarray:
        pixels, is_sequence = self._decode_frame(index), self.estimate_length() > 1
        image = convert_to_rgb(
            pixels,
            self._value_range if is_sequence and pixels.dtype != np.uint8 else None,
            self._background if is_sequence and pixels.shape[2:] == (4,) else None,
        )
        self._shape = self._shape or image.shape
        if image.shape != self._shape:
            path = self._paths[min(index, len(self._paths) - 1)]
            raise OvsegError(f"{path}: frame {index} is not the size of the frames before it")
        return image

    @cached_property
    def _value_range(self) -> ValueRange:
        last_index = self.estimate_length() - 1
        indices = np.unique(np.linspace(0, last_index, RANGE_SAMPLE_COUNT, dtype=int)).tolist()
        lows, highs = zip(
            *(measure_value_range(self._decode_frame(i)) for i in indices), strict=True
        )
        return min(lows), max(highs)

    @cached_property
    def _background(self) -> int:
        first = self._decode_frame(0)
        return choose_background(first) if first.shape[2:] == (4,) else 255
