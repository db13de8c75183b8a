"""Frames as JPEG, from decoders that stay open between requests."""

from collections import deque
from collections.abc import Callable, Iterator
from threading import Lock

import cv2
import numpy as np

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.geometry import resize, size_of
from ovseg_cli.store.footage import Footage
from ovseg_cli.store.track_store import TrackStore

MAX_DECODERS = 4  # for playing, stepping backward, the next track and thumbnails
MAX_SKIPPED_FRAMES = 64  # further ahead than this, seeking is likely to be faster
RECENT_FRAMES = 5  # kept unconverted, since concurrent requests may arrive out of order
JPEG_QUALITY = 90

LazyFrame = tuple[int, Callable[[], np.ndarray]]


class _Decoder:
    def __init__(self, footage: Footage) -> None:
        self.requested_index: int | None = None  # of the latest request, which may be waiting
        self._footage, self._lock = footage, Lock()
        self._frames: Iterator[LazyFrame] = iter(())
        self._recent: deque[LazyFrame] = deque(maxlen=RECENT_FRAMES)

    def read_frame(self, store: TrackStore, index: int) -> np.ndarray:
        with self._lock:
            if index not in dict(self._recent):
                self._decode_until(store, index)
            return dict(self._recent)[index]()

    def _decode_until(self, store: TrackStore, index: int) -> None:
        recent, self._recent = self._recent, deque(maxlen=RECENT_FRAMES)  # an error empties it
        if not recent or not 0 < index - recent[-1][0] <= MAX_SKIPPED_FRAMES:
            self._frames = self._footage.read_lazily(store, index)
            recent.clear()
        for frame in self._frames:
            recent.append(frame)
            if frame[0] == index:
                self._recent = recent
                return
        raise OvsegError(f"{store.source.path} has no frame {index}")


class FrameImages:
    """Thread-safe. Requests in ascending order cost one decoded frame each."""

    def __init__(self, footage: Footage) -> None:
        self._decoders = [_Decoder(footage) for _ in range(MAX_DECODERS)]
        self._lock = Lock()

    def encode_frame(self, store: TrackStore, index: int, reduction: int) -> bytes:
        """Return the frame with its sides divided by `reduction`."""
        store.seconds_at(index)  # raises if the frame is not labelled
        image = self._choose_decoder(index).read_frame(store, index)
        width, height = (max(1, side // reduction) for side in size_of(image))
        image = cv2.cvtColor(resize(image, (width, height)), cv2.COLOR_RGB2BGR)
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()

    def _choose_decoder(self, index: int) -> _Decoder:
        """Return the one that is nearest to `index`, or else the least recently used."""
        with self._lock:
            distances = {
                decoder: abs(index - last)
                for decoder in self._decoders
                if (last := decoder.requested_index) is not None
                and -RECENT_FRAMES < index - last <= MAX_SKIPPED_FRAMES
            }
            decoder = min(distances, key=distances.__getitem__, default=self._decoders[0])
            decoder.requested_index = index
            self._decoders.remove(decoder)
            self._decoders.append(decoder)
            return decoder
