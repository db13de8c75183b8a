"""An append-only video file that is readable up to its last frame after a crash.

The container is NUT, which writes each packet at once. Fragmented MP4 and Matroska hold a packet
until a later one arrives, and on a slow or stalled stream that can take any time.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import av
from av.container import InputContainer

from ovseg_cli.video.frames import Frame
from ovseg_cli.video.writer import DEFAULT_CRF, ZERO_LATENCY, VideoEncoder, create_mp4

_TRUNCATION_ERRORS = (av.InvalidDataError, av.EOFError)


@contextmanager
def create_journal(path: Path, first_frame: Frame, frame_rate: float) -> Iterator[VideoEncoder]:
    with av.open(str(path.absolute()), "w", "nut", options={"flush_packets": "1"}) as container:
        yield VideoEncoder(container, first_frame, frame_rate, DEFAULT_CRF, ZERO_LATENCY)


def count_journal_frames(path: Path) -> int:
    """Return the number of packets, of which the last may be truncated; 0 if it is unreadable."""
    with suppress(FileNotFoundError, *_TRUNCATION_ERRORS), _open_journal(path) as container:
        return sum(1 for _ in _read_packets(container))
    return 0


def remux_journal(path: Path, mp4_path: Path, frame_count: int, frame_rate: float) -> None:
    """Copy the first `frame_count` frames to an MP4, without encoding them again."""
    with _open_journal(path) as journal, create_mp4(mp4_path) as mp4:
        stream = mp4.add_stream_from_template(journal.streams.video[0], opaque=True)
        for packet in islice(_read_packets(journal), frame_count):
            # NUT stores no durations, and MP4 would hide a last frame of duration 0.
            packet.duration = max(1, round(1 / frame_rate / packet.time_base))
            packet.dts, packet.stream = packet.pts, stream
            mp4.mux(packet)


def _open_journal(path: Path) -> InputContainer:
    return av.open(str(path.absolute()), "r", "nut")


def _read_packets(container: InputContainer) -> Iterator[av.Packet]:
    with suppress(*_TRUNCATION_ERRORS):
        yield from (packet for packet in container.demux() if packet.size)
