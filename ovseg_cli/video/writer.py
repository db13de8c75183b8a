"""Encoding video that browsers play."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from ovseg_cli.video.frames import Frame

DEFAULT_CRF = 21
_TICK = Fraction(1, 90_000)
_USUAL = {"preset": "veryfast"}
# For overlays. Frame threads encode while the next frame is drawn, and three keep up with that.
QUICK = {"preset": "ultrafast", "x264-params": "cabac=1:deblock=1:sliced-threads=0:threads=3"}
# Each frame's packet is produced by the call that encodes the frame.
ZERO_LATENCY = {"preset": "ultrafast", "tune": "zerolatency"}


class VideoEncoder:
    """A video stream in `container`. Frames keep their timestamps, so a variable rate survives."""

    def __init__(
        self,
        container: OutputContainer,
        first_frame: Frame,
        frame_rate: float,
        crf: int,
        x264: Mapping[str, str],
    ) -> None:
        height, width = first_frame.image.shape[:2]
        codec_name, options = "libx264", {"crf": str(crf), **x264}
        if width % 2 or height % 2:  # which H.264, as browsers accept it, cannot hold
            codec_name = "libvpx-vp9"
            options = {"crf": str(crf + 8), "b": "0", "deadline": "realtime", "cpu-used": "8"}
            if x264 == ZERO_LATENCY:
                options["lag-in-frames"] = "0"
        rate = Fraction(frame_rate).limit_denominator(1001)
        stream = cast(av.VideoStream, container.add_stream(codec_name, rate, options))
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        stream.time_base = codec.time_base = _TICK
        # OpenCV converts to YUV six times as fast as FFmpeg, but only with BT.601's matrix.
        self._uses_opencv = x264 == QUICK and codec_name == "libx264"
        codec.colorspace = Colorspace.ITU601 if self._uses_opencv else Colorspace.ITU709
        codec.color_range = ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._container, self._stream = container, stream
        self._converter, self._last_pts = VideoReformatter(), -1

    def write_frame(self, frame: Frame) -> None:
        av_frame = self._convert_to_yuv(np.ascontiguousarray(frame.image))
        self._last_pts = max(self._last_pts + 1, round(frame.seconds / _TICK))
        av_frame.pts, av_frame.time_base = self._last_pts, _TICK
        self._container.mux(self._stream.encode(av_frame))

    def flush(self) -> None:
        self._container.mux(self._stream.encode())

    def _convert_to_yuv(self, image: np.ndarray) -> av.VideoFrame:
        if self._uses_opencv:
            planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
            return av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        return self._converter.reformat(
            av.VideoFrame.from_numpy_buffer(image, "rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,  # more take longer, beside the encoder's
        )


def create_mp4(path: Path) -> OutputContainer:
    return av.open(str(path.absolute()), "w", "mp4", options={"movflags": "+faststart"})


def write_video(
    path: Path,
    frames: Iterable[Frame],
    frame_rate: float,
    crf: int = DEFAULT_CRF,
    x264: Mapping[str, str] = _USUAL,
) -> None:
    frames = iter(frames)
    first_frame = next(frames)
    with create_mp4(path) as container:
        encoder = VideoEncoder(container, first_frame, frame_rate, crf, x264)
        for frame in chain([first_frame], frames):
            encoder.write_frame(frame)
        encoder.flush()
