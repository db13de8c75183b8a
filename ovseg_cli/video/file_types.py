"""Classifying files by suffix, or by content where the suffix says nothing."""

import mimetypes
from enum import Enum, auto
from functools import cache
from pathlib import Path

from ovseg_cli.video.containers import probe_format


class FileType(Enum):
    VIDEO = auto()
    IMAGE = auto()
    FFMPEG_IMAGE = auto()  # a still image that only FFmpeg identifies
    CAMERA_PROXY = auto()
    UNSUPPORTED = auto()  # an image or a video that cannot be decoded
    OTHER = auto()


# A file with one of these suffixes is an input even if it is damaged, so that it is reported.
VIDEO_SUFFIXES = frozenset(
    """.264 .265 .3g2 .3gp .asf .avi .dav .dv .f4v .flv .gif .h264 .h265 .hevc .m2t .m2ts .m2v .m4v
    .mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .tod .ts .vob .webm .wmv .y4m""".split()  # noqa: SIM905
)
IMAGE_SUFFIXES = frozenset(
    """.apng .avif .bmp .heic .heif .hif .jfif .jp2 .jpe .jpeg .jpg .mpo .pgm .png .ppm .tga .tif
    .tiff .webp""".split()  # noqa: SIM905
)
_PROXY_SUFFIXES = frozenset((".lrf", ".lrv", ".thm"))
# FFmpeg would open some raw formats as TIFF or MP4, and decode only their thumbnails.
_UNSUPPORTED_SUFFIXES = frozenset(
    ".arw .braw .cr2 .cr3 .dng .nef .orf .pef .r3d .raf .rw2 .srw .svg".split()  # noqa: SIM905
)


def classify_file(path: Path) -> FileType:
    suffix = path.suffix.lower()
    if file_type := _get_type_by_suffix(suffix):
        return file_type
    format_name, stream_count = probe_format(path) if path.is_file() else ("", 0)
    if stream_count:
        is_still = format_name == "image2" or format_name.endswith("_pipe")
        return FileType.FFMPEG_IMAGE if is_still else FileType.VIDEO
    return FileType.UNSUPPORTED if _get_media_type(suffix) in ("image", "video") else FileType.OTHER


@cache
def _get_type_by_suffix(suffix: str) -> FileType | None:
    for suffixes, file_type in (
        (VIDEO_SUFFIXES, FileType.VIDEO),
        (IMAGE_SUFFIXES, FileType.IMAGE),
        (_PROXY_SUFFIXES, FileType.CAMERA_PROXY),
        (_UNSUPPORTED_SUFFIXES, FileType.UNSUPPORTED),
    ):
        if suffix in suffixes:
            return file_type
    # A dataset has a label file for each image, and probing them all would be slow.
    is_label_file = suffix in (".json", ".npy", ".npz", ".xml") or _get_media_type(suffix) == "text"
    return FileType.OTHER if is_label_file else None


@cache
def _get_media_type(suffix: str) -> str:
    """From Python's own table, which unlike the system's is the same everywhere."""
    return (mimetypes.MimeTypes().guess_file_type(f"file{suffix}")[0] or "").partition("/")[0]
