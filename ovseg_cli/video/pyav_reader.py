"""Reading video files with PyAV, upright and at their displayed size."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, dropwhile, islice
from pathlib import Path

import av
from av.container import InputContainer

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.video.containers import (
    configure_decoder,
    find_clip_streams,
    list_video_streams,
    open_container,
)
from ovseg_cli.video.damage import DamageLog
from ovseg_cli.video.display import Display
from ovseg_cli.video.frames import SAME_TIME, Frame, FrameReader, IndexedPicture, Picture
from ovseg_cli.video.timeline import Timeline, allows_clock_jumps, has_timestamps

INDEXED_FORMATS = ("mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm")
MIN_SEEK_FRAMES = 30
SHORTFALL_SECONDS, SHORTFALL_FRAMES = 0.25, 3  # by which an intact file may end before its duration
SAMPLE_PACKET_COUNT, MAX_DURATION_RATIO = 500, 1.5


class PyAVReader(FrameReader):
    """`stream` counts the file's video streams from 0, without previews.

    `is_legacy` reproduces the frames of `Source.reader_version` 1.
    """

    def __init__(self, path: Path, stream: int = 0, *, is_legacy: bool = False) -> None:
        self.path, self.warnings, self._is_legacy = path, [], is_legacy
        with open_container(path) as container:
            indices = [video_stream.index for video_stream in list_video_streams(container)]
            if indices[1:] and not is_legacy:
                indices = find_clip_streams(path)
            if stream >= len(indices):
                raise OvsegError(f"{path} has no video stream {stream + 1}")
            self._stream_index = indices[stream]
            self.frame_rate = float(self._select_stream(container).guessed_rate or 25)
            self._declared_duration = (container.duration or 0) / av.time_base
            self._is_indexed = container.format.name in INDEXED_FORMATS
            self._has_timestamps = has_timestamps(container)
            self._allows_clock_jumps = allows_clock_jumps(container)

    def estimate_length(self) -> int:
        # The header's count is 0 for MKV, WebM and TS, and too high for trimmed files.
        if self._duration:
            return round(self._duration * self.frame_rate)
        return self._estimate_packet_count()

    def pictures(self) -> Iterator[Picture]:
        self.warnings = []
        with self.open_stream() as (container, stream):
            av_frames = self._decode_frames(container, stream)
            if not (first := next(av_frames, None)):
                raise OvsegError(f"{self.path} has no frame that can be decoded")
            display = Display(stream, first, stretches=self._is_legacy)
            timeline = Timeline(container, self.frame_rate)
            for timestamp, convert in display.iter_lazy_frames(stream, chain([first], av_frames)):
                yield timeline.add_frame(timestamp), convert

    def read_lazily_from(self, index: int, seconds: float) -> Iterator[IndexedPicture]:
        if self._is_indexed and index:
            later = dropwhile(lambda picture: picture[0] < seconds - SAME_TIME, self._seek(seconds))
            if (first := next(later, None)) and first[0] < seconds + SAME_TIME:
                return ((n, *picture) for n, picture in enumerate(chain([first], later), index))
        return super().read_lazily_from(index, seconds)

    def sample(self, count: int) -> Iterator[Frame]:
        """One frame from each equal interval. Seeking does not give the frames' indices."""
        interval = self._duration / count
        if not self._has_timestamps or interval * self.frame_rate < MIN_SEEK_FRAMES:
            yield from super().sample(count)
            return
        for index in range(count):
            for seconds, convert in self._seek((index + 0.5) * interval):
                if seconds >= index * interval:
                    yield Frame(index, seconds, convert())
                    break

    @contextmanager
    def open_stream(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        with open_container(self.path) as container:
            yield container, self._select_stream(container)

    def _select_stream(self, container: InputContainer) -> av.VideoStream:
        stream = container.streams[self._stream_index]
        assert isinstance(stream, av.VideoStream)
        configure_decoder(stream, self.path)
        return stream

    @cached_property
    def _duration(self) -> float:
        """0 if unknown. After a jump of the clock, the declared one contradicts the file's size."""
        if self._declared_duration and self._allows_clock_jumps:
            ratio = self._estimate_packet_count() / (self._declared_duration * self.frame_rate)
            if not 1 / MAX_DURATION_RATIO < ratio < MAX_DURATION_RATIO:
                return 0.0
        return self._declared_duration

    def _estimate_packet_count(self) -> int:
        """Exact for a short file, and extrapolated by size for a long one."""
        with self.open_stream() as (container, stream):
            packet_count = 0
            with suppress(av.InvalidDataError):
                for packet in container.demux(stream):
                    if packet_count >= SAMPLE_PACKET_COUNT and packet.pos and container.size:
                        return round(packet_count * container.size / packet.pos)
                    packet_count += packet.size > 0
            return packet_count

    def _seek(self, seconds: float) -> Iterator[Picture]:
        """Yield the frames from the coded keyframe before `seconds`."""
        with self.open_stream() as (container, stream):
            for first in islice(self._decode_frames(container, stream), 1):
                display = Display(stream, first, stretches=self._is_legacy)
                start = first.time or 0.0
                if first.interlaced_frame:  # deinterlacing needs the previous frame
                    seconds = max(0, seconds - 1.5 / self.frame_rate)
                ticks = (start + seconds + SAME_TIME) / (stream.time_base or 1)
                container.seek(int(ticks), stream=stream)
                av_frames = self._decode_frames(container, stream)
                for timestamp, convert in display.iter_lazy_frames(stream, av_frames):
                    yield (timestamp or 0.0) - start, convert

    def _decode_frames(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Iterator[av.VideoFrame]:
        damage, frame_count = DamageLog(), 0
        try:
            for packet in self._read_packets(container, stream):
                try:
                    av_frames = stream.decode(packet)
                except av.InvalidDataError:
                    damage.add_gap(frame_count)
                    continue
                for av_frame in av_frames:
                    if av_frame.is_corrupt:
                        damage.add_frame(frame_count)
                    frame_count += 1
                    yield av_frame
        finally:  # also when the caller stops early, as with --end
            self.warnings += damage.format_warnings()

    def _read_packets(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Iterator[av.Packet | None]:
        """Yield the stream's packets, then None to flush the decoder."""
        start = end = (container.start_time or 0) / av.time_base
        try:
            for packet in container.demux():  # all streams, since the audio may last longest
                if packet.pts is not None:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.size and packet.stream_index == stream.index:
                    yield packet
        except av.InvalidDataError:
            self.warnings.append(f"it cannot be read past {end - start:.1f} s")
        yield None
        if self._allows_clock_jumps:  # these formats store no duration
            return
        # Some containers count their duration from 0, and some from the first frame.
        shortfall = self._duration - (end - min(start, 0))
        if end > start and shortfall > max(SHORTFALL_SECONDS, SHORTFALL_FRAMES / self.frame_rate):
            self.warnings.append(
                f"the recording is cut off at {end - start:.1f} s of {self._duration:.1f} s"
            )
