"""Opening a camera, a stream URL or standard input with PyAV."""

import io
import os
import re
import shutil
import stat
import sys
import tempfile
from pathlib import Path
from typing import IO, Any

import av
from av.container import InputContainer

STDIN = "-"
STALL_TIMEOUT_SECONDS = 15.0
_PROBE_OPTIONS = {"analyzeduration": "200000"}  # microseconds; frames queue up while it lasts
_CAMERAS = {
    "linux": ("v4l2", "/dev/video{}"),
    "darwin": ("avfoundation", "{}"),
    "win32": ("dshow", "video={}"),
}
_MP4_BOX_HEADER_BYTES, _MAX_SKIPPED_BOX_BYTES = 8, 1 << 16


def open_address(address: str) -> InputContainer:
    """Open a camera or a URL. A read that stalls for `STALL_TIMEOUT_SECONDS` raises."""
    format_name, target, options = None, address, dict(_PROBE_OPTIONS)
    if camera := re.fullmatch(r"(?:camera:|/dev/video)(.+)", address):
        format_name, target_pattern = _CAMERAS.get(sys.platform, _CAMERAS["linux"])
        target = target_pattern.format(camera[1])
        if format_name == "avfoundation":  # built-in cameras reject its default of 29.97
            options["framerate"] = "30"
    elif address.startswith(("rtsp:", "rtsps:")):
        # FFmpeg tries UDP first by default, which yields no frame where UDP is blocked.
        options["rtsp_flags"] = "prefer_tcp"
    return av.open(target, "r", format_name, options, timeout=STALL_TIMEOUT_SECONDS)


def open_stdin(spool_directory: Path | None) -> tuple[InputContainer, bool]:
    """Return the container, and whether it is certainly a file."""
    stdin = io.FileIO(0, closefd=False)
    file: IO[bytes] = stdin
    if not stat.S_ISREG(os.fstat(0).st_mode):
        head, needs_seeking = _read_leading_mp4_boxes(stdin)
        if not needs_seeking:
            pipe: Any = _PrefixedPipe(head, stdin)
            return av.open(pipe, "r", options=_PROBE_OPTIONS), False
        file = tempfile.TemporaryFile(dir=spool_directory)  # noqa: SIM115 (the container owns it)
        file.write(head)
        shutil.copyfileobj(stdin, file)
        file.seek(0)
    return av.open(file, "r"), True


class _PrefixedPipe:
    """A pipe, preceded by the bytes that were already read from it."""

    def __init__(self, prefix: bytes, pipe: io.FileIO) -> None:
        self._prefix, self._pipe = io.BytesIO(prefix), pipe

    def read(self, size: int) -> bytes:
        return self._prefix.read(size) or self._pipe.read(size)


def _read_leading_mp4_boxes(pipe: io.FileIO) -> tuple[bytes, bool]:
    """Return the bytes read, and whether they begin an MP4 whose index follows its frames."""
    head = b""
    while True:
        header = _read_exactly(pipe, _MP4_BOX_HEADER_BYTES)
        head += header
        box_size, box_type = int.from_bytes(header[:4]), header[4:]
        is_skippable = box_type in (b"ftyp", b"free", b"skip", b"wide", b"uuid")
        if not is_skippable or not len(header) <= box_size <= _MAX_SKIPPED_BOX_BYTES - len(head):
            return head, box_type == b"mdat"
        head += _read_exactly(pipe, box_size - len(header))


def _read_exactly(pipe: io.FileIO, size: int) -> bytes:
    """The result is shorter than `size` only at the end of the input."""
    data = b""
    while len(data) < size and (chunk := pipe.read(size - len(data))):
        data += chunk
    return data
