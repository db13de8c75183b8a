"""Reading image files that contain several frames: TIFF stacks, and animated AVIF, PNG and WebP."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.video.frames import FrameReader, Picture, check_size
from ovseg_cli.video.image_reader import (
    IMAGE_ERRORS,
    ImageReader,
    convert_to_rgb,
    decode_with_pillow,
    open_image,
)
from ovseg_cli.video.tone_mapping import choose_background

DEFAULT_FRAME_SECONDS = 0.1  # browsers use it for a frame of duration 0
_TIFF_BITS_PER_SAMPLE = 258


def open_multi_frame_image(path: Path, stack_frame_rate: float) -> FrameReader:
    with open_image(path) as image:
        check_size(path, *image.size)
        is_stack = image.format == "TIFF"
    return TiffStackReader(path, stack_frame_rate) if is_stack else AnimationReader(path)


class TiffStackReader(ImageReader):
    """The frames are the pages that have the size of the first. Others are thumbnails."""

    def __init__(self, path: Path, frame_rate: float) -> None:
        super().__init__([path], frame_rate)
        self._path = path
        # It stays open: reopening would walk the chain of pages again for each frame.
        self._image = Image.open(path)
        self._pages: list[int] = []
        size_wh, is_truncated = self._image.size, False
        try:
            for page in count():
                self._image.seek(page)
                self._pages += [page] * (self._image.size == size_wh)
        except IMAGE_ERRORS as error:
            is_truncated = not isinstance(error, EOFError)
        try:
            self._decode_frame(len(self._pages) - 1)
        except OvsegError:
            if not self._pages[1:]:
                raise
            self._pages, is_truncated = self._pages[:-1], True
        if is_truncated:
            self.warnings.append(f"it cannot be read past frame {len(self._pages) - 1}")

    def __del__(self) -> None:
        with suppress(AttributeError):
            self._image.close()

    def estimate_length(self) -> int:
        return len(self._pages)

    def _decode_frame(self, index: int) -> np.ndarray:
        image, page = self._image, self._pages[index]
        try:
            image.seek(page)
            bit_depth = max(getattr(image, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (1,)))
            if image.mode == "RGB" and bit_depth > 8:  # Pillow would keep only the high byte
                flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
                [pixels] = cv2.imdecodemulti(
                    np.memmap(self._path, mode="r"), flags, None, (page, page + 1)
                )[1]
                return pixels
            return decode_with_pillow(image)
        except IMAGE_ERRORS as error:
            raise OvsegError(f"{self._path}: frame {index} is damaged") from error


class AnimationReader(FrameReader):
    def __init__(self, path: Path) -> None:
        self._path, self.warnings = path, []
        if not (first := next(self._decode_frames(), None)):
            raise OvsegError(f"{path} has no frame that can be decoded")
        pixels, duration = first
        self.frame_rate = 1 / duration
        self._background = choose_background(pixels) if pixels.shape[2:] == (4,) else 255

    def estimate_length(self) -> int:
        with open_image(self._path) as image:
            return getattr(image, "n_frames", 1) - _get_first_frame_index(image)

    def pictures(self) -> Iterator[Picture]:
        seconds = 0.0
        for pixels, duration in self._decode_frames():
            yield seconds, partial(convert_to_rgb, pixels, None, self._background)
            seconds += duration

    def _decode_frames(self) -> Iterator[tuple[np.ndarray, float]]:
        """Yield each frame's pixels and duration in seconds."""
        self.warnings = []
        with open_image(self._path) as image:
            indices = range(_get_first_frame_index(image), getattr(image, "n_frames", 1))
            for frame_count, index in enumerate(indices):
                try:
                    image.seek(index)
                    pixels = decode_with_pillow(image)
                except IMAGE_ERRORS:
                    self.warnings.append(f"it cannot be read past frame {frame_count - 1}")
                    return
                yield pixels, image.info.get("duration", 0) / 1000 or DEFAULT_FRAME_SECONDS


def _get_first_frame_index(image: Image.Image) -> int:
    """An APNG may begin with a still image for viewers that cannot animate."""
    return int(bool(image.info.get("default_image")))
