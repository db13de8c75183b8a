"""Converting decoded frames to what a player shows."""

import struct
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorTrc, VideoReformatter

from ovseg_cli.core.cores import usable_cores
from ovseg_cli.video.deinterlacing import deinterlace_frames
from ovseg_cli.video.tone_mapping import (
    choose_background,
    map_hdr_to_sdr,
    measure_value_range,
    remove_alpha,
    spread_to_uint8,
)

ASPECT_TOLERANCE = 0.02  # covers padding to a multiple of 16 rows
MIN_THREADED_PIXELS, MAX_THREADS = 500_000, 16
_HDR_TRANSFERS = (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)


class Display:
    """A stream's size, orientation and value range, all fixed by its first frame.

    A later frame of another aspect ratio is padded with black, or stretched if `stretches`.
    """

    def __init__(
        self, stream: av.VideoStream, first: av.VideoFrame, *, stretches: bool = False
    ) -> None:
        self._scaler, self._stretches = VideoReformatter(), stretches
        self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self._codec_pixel_aspect = stream.codec_context.sample_aspect_ratio
        self._size_wh = round(first.width * self._pixel_aspect), first.height
        is_large = first.width * first.height >= MIN_THREADED_PIXELS
        self._thread_count = min(usable_cores(), MAX_THREADS) if is_large else 1
        self.is_hdr = first.color_trc in _HDR_TRANSFERS

        matrix: Any = first.side_data.get("DISPLAYMATRIX")
        xx, xy, _, yx, yy = struct.unpack_from("5i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
        self.is_mirrored = xx * yy < xy * yx
        self._sideways = abs(xy) > abs(xx)
        down, across = (xy, yx) if self._sideways else (yy, xx)
        self._flipped_axes = tuple(axis for axis, sign in enumerate((down, across)) if sign < 0)

        components = first.format.components
        self._background = self._value_range = None
        if first.format.has_palette or any(component.is_alpha for component in components):
            self._background = choose_background(self._reformat(first, self._size_wh, "rgba"))
        elif len(components) == 1 and components[0].bits > 8 and not self.is_hdr:
            gray = self._reformat(first, self._size_wh, "gray16le")
            self._value_range = measure_value_range(gray)

    def iter_lazy_frames(
        self, stream: av.VideoStream, av_frames: Iterable[av.VideoFrame]
    ) -> Iterator[tuple[float | None, Callable[[], np.ndarray]]]:
        """Yield each frame's timestamp and the call that converts it, while `stream` decodes."""
        tagged_frames = self._tag_frames(stream, av_frames)
        for av_frame, (timestamp, pixel_aspect) in deinterlace_frames(tagged_frames):
            yield timestamp, partial(self.convert_to_rgb, av_frame, pixel_aspect)

    def convert_to_rgb(self, av_frame: av.VideoFrame, pixel_aspect: float = 0) -> np.ndarray:
        width, height = self._size_wh
        size_wh = self._fit_size(av_frame, pixel_aspect or self._pixel_aspect)
        image = self._convert_colors(av_frame, size_wh)
        if size_wh != self._size_wh:
            pad_x, pad_y = width - size_wh[0], height - size_wh[1]
            borders = pad_y // 2, pad_y - pad_y // 2, pad_x // 2, pad_x - pad_x // 2
            image = cv2.copyMakeBorder(image, *borders, cv2.BORDER_CONSTANT)
        if self._sideways:
            image = image.swapaxes(0, 1)
        return np.ascontiguousarray(np.flip(image, self._flipped_axes))

    def _tag_frames(
        self, stream: av.VideoStream, av_frames: Iterable[av.VideoFrame]
    ) -> Iterator[tuple[av.VideoFrame, tuple[float | None, float]]]:
        pixel_aspect = self._pixel_aspect
        for av_frame in av_frames:
            # PyAV's frames carry no pixel aspect ratio. The decoder's changes only at keyframes,
            # and overrides the container's only once it has changed.
            if av_frame.key_frame:
                current = stream.codec_context.sample_aspect_ratio
                has_changed = current != self._codec_pixel_aspect
                pixel_aspect = float(current or 1) if has_changed else self._pixel_aspect
            yield av_frame, (av_frame.time, pixel_aspect)

    def _fit_size(self, av_frame: av.VideoFrame, pixel_aspect: float) -> tuple[int, int]:
        width, height = self._size_wh
        ratio = (av_frame.width * pixel_aspect / av_frame.height) / (width / height)
        if self._stretches or abs(ratio - 1) <= ASPECT_TOLERANCE:
            return width, height
        return max(1, round(width * min(ratio, 1))), max(1, round(height / max(ratio, 1)))

    def _convert_colors(self, av_frame: av.VideoFrame, size_wh: tuple[int, int]) -> np.ndarray:
        if self._value_range:
            gray = spread_to_uint8(self._reformat(av_frame, size_wh, "gray16le"), self._value_range)
            return cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)
        if self._background is None:
            image = self._reformat(av_frame, size_wh, "rgb24")
        else:
            image = remove_alpha(self._reformat(av_frame, size_wh, "rgba"), self._background)
        if av_frame.color_trc in _HDR_TRANSFERS:
            return map_hdr_to_sdr(image, is_pq=av_frame.color_trc == ColorTrc.SMPTE2084)
        return image

    def _reformat(
        self, av_frame: av.VideoFrame, size_wh: tuple[int, int], format_name: str
    ) -> np.ndarray:
        return self._scaler.reformat(
            av_frame, *size_wh, format_name, interpolation="BICUBIC", threads=self._thread_count
        ).to_ndarray()
