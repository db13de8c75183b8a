"""Frames from a caller's own arrays."""

import numpy as np

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.video.frames import Frame, check_size


class ArrayFrames:
    def __init__(self, frame_rate: float) -> None:
        self._frame_rate, self._count = frame_rate, 0
        self._shape: tuple[int, ...] | None = None

    def next(self, image: np.ndarray) -> Frame:
        pixels = np.array(image, order="C")  # a copy, since callers reuse their buffers
        name = f"frame {self._count}"
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise OvsegError(
                f"{name} is {pixels.dtype} {pixels.shape}, not uint8 (height, width, 3)"
            )
        check_size(name, *pixels.shape[1::-1])
        self._shape = self._shape or pixels.shape
        if pixels.shape != self._shape:
            raise OvsegError(f"{name} is not the size of the frames before it")
        self._count += 1
        return Frame(self._count - 1, (self._count - 1) / self._frame_rate, pixels)
