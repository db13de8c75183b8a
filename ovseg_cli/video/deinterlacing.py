"""Deinterlacing with FFmpeg's bwdif filter: one output frame for each input frame."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, groupby

import av
from av.filter import Graph

MIN_SIDE = 8  # bwdif rejects smaller planes


def deinterlace_frames[T](
    tagged_frames: Iterable[tuple[av.VideoFrame, T]],
) -> Iterator[tuple[av.VideoFrame, T]]:
    """Each frame keeps its tag. From the first interlaced frame on, the output lags by one."""
    remaining = iter(tagged_frames)
    for av_frame, tag in remaining:
        if av_frame.interlaced_frame and min(av_frame.width, av_frame.height) >= MIN_SIDE:
            for _, group in groupby(chain([(av_frame, tag)], remaining), _get_frame_layout):
                yield from _filter_frames(group)
            return
        yield av_frame, tag


def _get_frame_layout(tagged_frame: tuple[av.VideoFrame, object]) -> tuple[object, ...]:
    av_frame = tagged_frame[0]
    return av_frame.width, av_frame.height, av_frame.format.name


def _filter_frames[T](
    tagged_frames: Iterable[tuple[av.VideoFrame, T]],
) -> Iterator[tuple[av.VideoFrame, T]]:
    """All frames have one size and pixel format."""
    graph, tags = Graph(), deque[T]()
    graph.threads = 1

    def pull_frames() -> Iterator[tuple[av.VideoFrame, T]]:
        with suppress(av.BlockingIOError, av.EOFError):
            while tags:
                av_frame = graph.vpull()
                yield av_frame, tags.popleft()

    for av_frame, tag in tagged_frames:
        if not graph.configured:
            graph.link_nodes(
                graph.add_buffer(av_frame, time_base=Fraction(1, 90_000)),
                graph.add("bwdif", mode="send_frame", deint="interlaced"),
                graph.add("buffersink"),
            ).configure()
        # The filter drops a progressive frame that has no timestamp.
        av_frame.pts = av_frame.pts or 0
        graph.vpush(av_frame)
        tags.append(tag)
        yield from pull_frames()
    graph.vpush(None)
    yield from pull_frames()
