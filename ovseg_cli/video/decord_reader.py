"""Reading with decord, for the files that it is known to read correctly."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import av
import cv2
import numpy as np

from ovseg_cli.core.errors import OvsegError, needing_extra
from ovseg_cli.video.containers import list_video_streams
from ovseg_cli.video.display import Display
from ovseg_cli.video.frames import FrameReader, Picture
from ovseg_cli.video.pyav_reader import INDEXED_FORMATS, PyAVReader

BATCH_BYTES, BATCH_FRAMES = 100_000_000, 32
MIN_PSNR = 25


class DecordReader(FrameReader):
    """PyAV inspects the file and supplies the times; decord supplies the pixels."""

    def __init__(self, path: Path, *, is_legacy: bool = False) -> None:
        """`is_legacy` also accepts the files that `Source.reader_version` 1 accepted."""
        self._path, self.warnings, self._is_legacy = path, [], is_legacy
        inspector = PyAVReader(path, is_legacy=is_legacy)
        self.frame_rate = inspector.frame_rate
        with inspector.open_stream() as (container, stream):
            frame_bytes = 3 * stream.codec_context.width * stream.codec_context.height
            self._batch = int(np.clip(BATCH_BYTES // frame_bytes, 1, BATCH_FRAMES))
            self._check_stream(container, stream)
        with inspector.open_stream() as (container, stream):
            self._times = self._check_packets(container, stream)

    def estimate_length(self) -> int:
        return len(self._times)

    def pictures(self) -> Iterator[Picture]:
        # Imported late, because importing it before CUDA has started can crash the process.
        with needing_extra("decord"):
            import decord

        @lru_cache(1)
        def batch(start: int) -> np.ndarray:
            frames = video.get_batch(range(start, min(start + self._batch, len(video)))).asnumpy()
            video.seek(0)  # or it would go on decoding ahead, without bound
            return frames

        def pixels(index: int) -> np.ndarray:
            try:
                return batch(index - index % self._batch)[index % self._batch].copy()
            except (decord.DECORDError, RuntimeError) as error:
                raise self._refusal("it fails to decode it") from error

        try:
            video = decord.VideoReader(str(self._path.absolute()), num_threads=1)
        except (decord.DECORDError, RuntimeError) as error:
            raise self._refusal("it fails to open it") from error
        if len(video) != len(self._times):
            raise self._refusal("it miscounts the frames")
        if not self._is_legacy and not _is_same_frame(pixels(0), self._first_image):
            raise self._refusal("its first frame differs from PyAV's, as with rotation in SEI")
        for index, seconds in enumerate(self._times):
            yield float(seconds), partial(pixels, index)

    def _check_stream(self, container: av.container.InputContainer, stream: av.VideoStream) -> None:
        if container.format.name not in INDEXED_FORMATS:
            raise self._refusal("it is right only on MP4, MOV and MKV")
        if stream.codec_context.name not in ("h264", "hevc"):
            raise self._refusal("it is right only on H.264 and HEVC")
        if (stream.sample_aspect_ratio or 1) != 1:
            raise self._refusal("it ignores pixels that are not square")
        display = Display(stream, first := next(container.decode(stream)))
        self._first_image = display.convert_to_rgb(first)
        if display.is_mirrored:
            raise self._refusal("it shows mirrored video the wrong way round")
        if display.is_hdr:
            raise self._refusal("it washes HDR out")
        if first.interlaced_frame and not self._is_legacy:
            raise self._refusal("it does not deinterlace")
        if list_video_streams(container)[1:] and not self._is_legacy:
            raise self._refusal("it reads only one of several video streams")

    def _check_packets(
        self, container: av.container.InputContainer, stream: av.VideoStream
    ) -> np.ndarray:
        """Returns the frames' times."""
        ticks, keyframe = [], None
        for packet in container.demux(stream):
            if packet.is_discard:
                raise self._refusal("it shows the frames that a trim has hidden")
            if packet.pts is not None:
                keyframe = packet.pts if packet.is_keyframe else keyframe
                if keyframe is None or packet.pts < keyframe:
                    raise self._refusal("it returns wrong frames where groups of pictures are open")
                ticks.append(packet.pts)
        times = (np.sort(ticks) - min(ticks)) * float(stream.time_base or 1)
        declared = (
            float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0
        )
        declared = declared or (container.duration or 0) / av.time_base
        if len(ticks) < stream.frames or declared - times[-1] > 0.25 + 3 / self.frame_rate:
            raise self._refusal("it fails on recordings that are cut off")
        return times

    def _refusal(self, reason: str) -> OvsegError:
        return OvsegError(f"decord cannot read {self._path}, because {reason}: leave out --decoder")


def _is_same_frame(image_a: np.ndarray, image_b: np.ndarray) -> bool:
    return image_a.shape == image_b.shape and cv2.PSNR(image_a, image_b) > MIN_PSNR
