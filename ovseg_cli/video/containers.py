"""Opening video files with PyAV, and choosing which of their streams are clips."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.video.frames import check_size

MAX_PREVIEW_AREA_RATIO = 1 / 12  # a dashcam's 720p rear camera has 1/9 of the area of a 4K front
MIN_COPY_CORRELATION = 0.9
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would render the text as an image
_NON_CLIP_DISPOSITIONS = (
    Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.dependent
)
# No decoder runs, and a playlist cannot open the files or URLs that it lists.
_PROBE_OPTIONS = {"codec_whitelist": "none", "protocol_whitelist": "none", "analyzeduration": "1"}
_MIN_PROBE_SCORE = 26  # FFmpeg's own limit for "misdetection possible"


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """FFmpeg's errors inside the block become an `OvsegError` that names the cause."""
    try:
        # Absolute, or a name such as cam-12:30.mp4 would be parsed as a protocol.
        with av.open(str(path.absolute())) as container:
            if not container.streams:
                raise OvsegError(f"cannot read {path}: {_diagnose_file(path)}")
            if not list_video_streams(container):
                raise OvsegError(f"{path} has no video stream")
            yield container
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else _diagnose_file(path)
        raise OvsegError(f"cannot read {path}: {cause}") from error


def list_video_streams(container: InputContainer) -> list[av.VideoStream]:
    if container.format.name in _TEXT_FORMATS:
        return []
    return [s for s in container.streams.video if not s.disposition & _NON_CLIP_DISPOSITIONS]


def configure_decoder(stream: av.VideoStream, name: Path | str) -> None:
    if (codec := stream.codec_context) is None:
        raise OvsegError(f"{name} uses a video codec that cannot be decoded")
    check_size(name, codec.width, codec.height)
    codec.thread_count = 1  # damage is concealed the same way in every run


def probe_format(path: Path) -> tuple[str, int]:
    """Return the format's name and the number of video streams, or ("", 0). Nothing is decoded."""
    with (
        suppress(av.FFmpegError, OSError),
        path.open("rb") as file,
        av.open(file, "r", options=_PROBE_OPTIONS) as container,
    ):
        if container.probe_score >= _MIN_PROBE_SCORE:
            return container.format.name, len(list_video_streams(container))
    return "", 0


def find_clip_streams(path: Path) -> list[int]:
    """Return the container indices of the video streams that are not previews, in order."""
    with open_container(path) as container:
        streams = list_video_streams(container)
        areas = {stream.index: get_frame_area(stream) for stream in streams}
        min_area = MAX_PREVIEW_AREA_RATIO * max(areas.values())
        streams = [stream for stream in streams if areas[stream.index] >= min_area]
        indices = [stream.index for stream in streams]
        if len({areas[index] for index in indices}) == 1:
            return indices
        thumbnails = _read_first_thumbnails(container, streams)
    copies = {
        index
        for index, thumbnail in thumbnails.items()
        for other_index, other in thumbnails.items()
        if areas[index] < areas[other_index] and _is_same_image(thumbnail, other)
    }
    return [index for index in indices if index not in copies]


def get_frame_area(stream: av.VideoStream) -> int:
    return codec.width * codec.height if (codec := stream.codec_context) else 0


def _read_first_thumbnails(
    container: InputContainer, streams: list[av.VideoStream]
) -> dict[int, np.ndarray]:
    thumbnails: dict[int, np.ndarray] = {}
    with suppress(av.InvalidDataError):
        for packet in container.demux(tuple(streams)):
            if packet.stream_index not in thumbnails:
                with suppress(av.InvalidDataError):
                    for av_frame in packet.decode()[:1]:
                        assert isinstance(av_frame, av.VideoFrame)
                        thumbnail = av_frame.reformat(32, 24, "gray", interpolation="AREA")
                        thumbnails[packet.stream_index] = thumbnail.to_ndarray().ravel()
            if len(thumbnails) == len(streams):
                break
    return thumbnails


def _is_same_image(thumbnail_a: np.ndarray, thumbnail_b: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):  # a blank image correlates with nothing
        return bool(np.corrcoef(thumbnail_a, thumbnail_b)[0, 1] > MIN_COPY_CORRELATION)


def _diagnose_file(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(8)
    if not head:
        return "the file is empty"
    if path.name.startswith("._"):
        return "it is a macOS sidecar, not the video itself"
    if head[4:] == b"ftyp":
        return "the recording is unfinished or damaged"
    return "it is not a video, or it is damaged"
