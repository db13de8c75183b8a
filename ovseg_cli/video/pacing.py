"""Telling a live pipe from a piped file, by when its packets arrive.

A live source keeps a constant offset between the clock and its timestamps. A file arrives as fast
as its writer can go, which on a slow machine may be slower than real time. So packets are read
ahead of the consumer, and a pipe counts as a file unless the offset is shown to be constant.
"""

import math
import time
from collections import deque
from collections.abc import Iterator

import av

from ovseg_cli.video.read_ahead import ReadAheadQueue

MAX_BUFFERED_BYTES = 128 << 20
PACKET_OVERHEAD_BYTES = 1024
MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS = 4, 30
MAX_JITTER_SECONDS = 0.03  # of the offset within the window, to count as live
MAX_DRIFT_SECONDS = 0.5  # of the offset afterwards, to stay live


class PaceDetector:
    def __init__(self) -> None:
        self.is_live = False
        # Delays only raise the offset, so each second is represented by its minimum.
        self._min_offsets: deque[float] = deque(maxlen=MAX_WINDOW_SECONDS)
        self._second_start, self._second_count = -float("inf"), 0
        self._live_offset: float | None = None

    def add_arrival(self, clock: float, timestamp: float) -> None:
        offset = clock - timestamp
        if clock < self._second_start + 1:
            self._min_offsets[-1] = min(self._min_offsets[-1], offset)
            return
        # The window grows, so that a long transcode does not match the clock by chance.
        window_length = max(MIN_WINDOW_SECONDS, self._second_count // 2)
        window = list(self._min_offsets)[-window_length:]
        if len(window) >= MIN_WINDOW_SECONDS and max(window) - min(window) <= MAX_JITTER_SECONDS:
            self._live_offset = window[-1]
        if self._live_offset is not None:
            self.is_live = abs(window[-1] - self._live_offset) <= MAX_DRIFT_SECONDS
        self._second_start, self._second_count = clock, self._second_count + 1
        self._min_offsets.append(offset)


class ReadAheadBuffer:
    """Reads `packets` in a thread, at most `MAX_BUFFERED_BYTES` ahead of the iteration."""

    def __init__(self, packets: Iterator[av.Packet], frame_rate: float) -> None:
        self._detector = PaceDetector()
        self._queue = ReadAheadQueue(
            self._record_arrivals(packets, frame_rate),
            MAX_BUFFERED_BYTES,
            self._handle_full_queue,
            lambda packet: packet.size + PACKET_OVERHEAD_BYTES,
        )

    @property
    def is_live(self) -> bool:
        return self._detector.is_live

    def __iter__(self) -> Iterator[av.Packet]:
        return iter(self._queue)

    def _record_arrivals(
        self, packets: Iterator[av.Packet], frame_rate: float
    ) -> Iterator[av.Packet]:
        for index, packet in enumerate(packets):
            if packet.dts is None or packet.time_base is None:
                timestamp = index / frame_rate
            else:
                timestamp = float(packet.dts * packet.time_base)
            if packet.size:
                self._detector.add_arrival(time.monotonic(), timestamp)
            yield packet

    def _handle_full_queue(self, _packet: av.Packet) -> float:
        self._detector = PaceDetector()  # arrivals now follow the consumer's pace
        return math.inf
