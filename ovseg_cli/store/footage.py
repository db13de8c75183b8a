"""Random access to the frames that a store's labels belong to."""

from collections.abc import Callable, Iterator
from itertools import islice, takewhile

import numpy as np

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.video.frames import Frame, FrameReader, IndexedPicture
from ovseg_cli.video.source import Source

WINDOW_BYTES, WINDOW_FRAMES = 150_000_000, 32


class Footage:
    """It keeps one window of frames, so that stepping either way seldom waits for the decoder."""

    def __init__(self, source: Source, stamp: str) -> None:
        self._source, self._stamp = source, stamp
        self._window: dict[int, Frame] = {}

    def read(self, store: TrackStore, first: int) -> Iterator[Frame]:
        """The labelled frames from this one on."""
        return (Frame(n, seconds, convert()) for n, seconds, convert in self._decode(store, first))

    def read_lazily(
        self, store: TrackStore, first: int
    ) -> Iterator[tuple[int, Callable[[], np.ndarray]]]:
        """Like `read`, with each frame's index and a function that converts it to RGB.

        The iterator does not use `store`.
        """
        return ((index, convert) for index, _, convert in self._decode(store, first))

    def frame(self, store: TrackStore, index: int) -> Frame:
        """The result is cached: do not modify its image."""
        if cached := self._window.get(index):
            return cached
        store.seconds_at(index)
        indices, (width, height) = store.indices, store.size_wh
        count = max(1, min(WINDOW_FRAMES, WINDOW_BYTES // (3 * width * height)))
        going_back = index + indices.step in self._window
        behind = count - 1 if going_back else 0
        frames = self.read(store, indices[max(0, indices.index(index) - behind)])
        if going_back:
            count = min(count, indices.index(index) + 1)
        window = {f.index: f for f in islice(frames, count if going_back else count // 4 + 1)}
        if index not in window:
            raise OvsegError(f"{self._source.path} has no frame {index}")
        self._window = window
        return window[index]

    def after(self, store: TrackStore, index: int) -> Iterator[Frame]:
        return (frame for frame in self.read(store, index) if frame.index > index)

    def before(self, store: TrackStore, index: int) -> Iterator[Frame]:
        """Latest first."""
        earlier = store.indices[: store.indices.index(index)]
        return (self.frame(store, number) for number in reversed(earlier))

    def _decode(self, store: TrackStore, first: int) -> Iterator[IndexedPicture]:
        indices = store.indices
        frames = self._reader(store).read_lazily_from(first, store.seconds_at(first))
        in_range = takewhile(lambda frame: frame[0] < indices.stop, frames)
        return (frame for frame in in_range if frame[0] in indices)

    def _reader(self, store: TrackStore) -> FrameReader:
        source = self._source
        if not source.path.exists():
            raise OvsegError(f"{source.path} is gone: run `ovseg segment` on its new path")
        if (stamp := source.stamp()) != self._stamp:
            if source.digest() != store.facts.fingerprint["video"]:
                raise OvsegError(f"{source.path} has changed since it was labelled")
            self._stamp = stamp
        return source.open()
