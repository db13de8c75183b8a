"""A camera, a stream or standard input, decoded in a thread."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.urls import redact_url
from ovseg_cli.video.containers import configure_decoder, get_frame_area, list_video_streams
from ovseg_cli.video.display import Display
from ovseg_cli.video.frames import Frame
from ovseg_cli.video.live_input import STDIN, open_address, open_stdin
from ovseg_cli.video.pacing import ReadAheadBuffer
from ovseg_cli.video.read_ahead import ReadAheadQueue
from ovseg_cli.video.timeline import Timeline

MAX_QUEUED_FRAMES = 2
MAX_FRAME_RATE = 240
RECONNECT_DELAY_SECONDS, RECONNECT_TIMEOUT_SECONDS = 1.0, 300.0


class Arrival(NamedTuple):
    frame: Frame  # numbered as in the source, dropped frames included
    clock: float  # when it had been decoded


class LiveSource:
    """Iteration opens `address`. A live source drops frames to keep up, and a file drops none."""

    def __init__(
        self,
        address: str,
        notify: Callable[[str], object] = lambda message: None,
        spool_directory: Path | None = None,
    ) -> None:
        self.name = "standard input" if address == STDIN else redact_url(address)
        self.frame_rate = 25.0  # the stream's own, from the first arrival on
        self._address, self._notify, self._spool_directory = address, notify, spool_directory
        self._queue = ReadAheadQueue(self._receive(), MAX_QUEUED_FRAMES, self._get_queue_timeout)
        self._clock_offset = 0.0  # from a frame's seconds to the clock time at which it is due
        self._end_reason, self._reconnection_count = "", 0
        self._is_file = False
        self._pipe: ReadAheadBuffer | None = None
        self._display: Display | None = None
        self._last_arrival: Arrival | None = None

    @property
    def is_live(self) -> bool:
        """For a pipe, this may change at any time."""
        return self._pipe.is_live if self._pipe else not self._is_file

    @property
    def dropped(self) -> int:
        return self._queue.dropped_count

    @property
    def warnings(self) -> list[str]:
        counts = (
            (self.dropped, "frames were dropped to keep up"),
            (self._reconnection_count, "interruptions were bridged by reconnecting"),
        )
        ending = [f"the stream broke off: {self._end_reason}"] if self._end_reason else []
        return ending + [f"{count} {text}" for count, text in counts if count]

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._queue.stop()

    def __iter__(self) -> Iterator[Arrival]:
        return iter(self._queue)

    def _get_queue_timeout(self, arrival: Arrival) -> float:
        if not self.is_live:
            return math.inf
        if self._pipe:
            return 0.0
        # A segmented stream arrives in bursts, whose early frames can wait until they are due.
        return self._clock_offset + arrival.frame.seconds - time.monotonic()

    def _receive(self) -> Iterator[Arrival]:
        try:
            yield from self._read_stdin() if self._address == STDIN else self._read_address()
        except av.FFmpegError as error:  # whose own text contains the whole URL
            if not self._last_arrival:
                raise OvsegError(f"cannot open {self.name}: {error.strerror}") from None
            self._end_reason = str(error.strerror)

    def _read_stdin(self) -> Iterator[Arrival]:
        container, self._is_file = open_stdin(self._spool_directory)
        stream = self._select_stream(container)
        packets = container.demux(stream)
        if not self._is_file:
            self._pipe = ReadAheadBuffer(packets, self.frame_rate)
        av_frames = _decode_packets(stream, self._pipe or packets)
        yield from self._convert_frames(container, stream, av_frames)

    def _read_address(self) -> Iterator[Arrival]:
        """Return at the end of the stream. A stall or an error causes a reconnection."""
        while not self._queue.is_stopped:
            previous_arrival = self._last_arrival
            try:
                yield from self._read_connection()
                if not previous_arrival or self._last_arrival is not previous_arrival:
                    return
                reason = "no more frames"
            except av.FFmpegError as error:
                if not self._last_arrival:
                    raise
                reason = "timed out" if isinstance(error, av.ExitError) else str(error.strerror)
            assert self._last_arrival
            if self._last_arrival is not previous_arrival:
                self._notify(f"{self.name}: {reason}; reconnecting")
            elif time.monotonic() - self._last_arrival.clock > RECONNECT_TIMEOUT_SECONDS:
                self._end_reason = reason
                return
            time.sleep(RECONNECT_DELAY_SECONDS)

    def _read_connection(self) -> Iterator[Arrival]:
        try:
            container = open_address(self._address)
        except av.FFmpegError:
            raise
        except ValueError:
            raise OvsegError(f"cannot open {self.name}: PyAV has no support for it") from None
        with container:
            stream = self._select_stream(container)
            self._is_file = bool(container.duration) and (container.size or 0) > 0
            av_frames = _decode_packets(stream, container.demux(stream))
            if self._is_file and self._last_arrival:  # a file restarts from its first frame
                av_frames = islice(av_frames, self._last_arrival.frame.index + 1, None)
            yield from self._convert_frames(container, stream, av_frames)

    def _select_stream(self, container: InputContainer) -> av.VideoStream:
        """The largest, since a stream may offer previews and lower qualities too."""
        if not (streams := list_video_streams(container)):
            raise OvsegError(f"{self.name} has no video that can be decoded")
        stream = max(streams, key=get_frame_area)
        if streams[1:] and not self._last_arrival:
            self._notify(f"{self.name} has {len(streams)} video streams: the largest is labelled")
        configure_decoder(stream, self.name)
        self.frame_rate = min(float(stream.guessed_rate or 25), MAX_FRAME_RATE)
        return stream

    def _convert_frames(
        self, container: InputContainer, stream: av.VideoStream, av_frames: Iterator[av.VideoFrame]
    ) -> Iterator[Arrival]:
        """The indices and times of one connection's frames continue those of the earlier ones."""
        if not (first := next(av_frames, None)):
            return
        first_index, start_seconds = 0, 0.0
        if last := self._last_arrival:
            self._reconnection_count += 1
            gap = 1 / self.frame_rate if self._is_file else time.monotonic() - last.clock
            first_index, start_seconds = last.frame.index + 1, last.frame.seconds + gap
        self._clock_offset = time.monotonic() - start_seconds
        self._display = self._display or Display(stream, first)
        timeline = Timeline(container, self.frame_rate, is_live=not self._is_file)
        lazy_frames = self._display.iter_lazy_frames(stream, chain([first], av_frames))
        for index, (timestamp, convert) in enumerate(lazy_frames, first_index):
            waited = time.monotonic() - self._last_arrival.clock if self._last_arrival else 0
            frame = Frame(index, start_seconds + timeline.add_frame(timestamp, waited), convert())
            self._last_arrival = Arrival(frame, time.monotonic())
            yield self._last_arrival


def _decode_packets(
    stream: av.VideoStream, packets: Iterable[av.Packet]
) -> Iterator[av.VideoFrame]:
    try:
        for packet in packets:
            yield from _decode_packet(stream, packet)
    except av.FFmpegError:
        yield from _decode_packet(stream, None)  # the frames that the decoder still holds
        raise


def _decode_packet(stream: av.VideoStream, packet: av.Packet | None) -> list[av.VideoFrame]:
    try:
        return stream.decode(packet)
    except av.InvalidDataError:
        return []  # a stream joined midway starts with frames that cannot be decoded
