"""The small interface that every source of frames offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ovseg_cli.core.errors import OvsegError

MAX_SIDE, MAX_PIXELS = 16_384, 128_000_000
SAME_TIME = 5e-4  # many containers round times to milliseconds

# A frame's time, and a call that makes its pixels, so that a skipped frame costs little.
Picture = tuple[float, Callable[[], np.ndarray]]
IndexedPicture = tuple[int, float, Callable[[], np.ndarray]]


@dataclass(frozen=True)
class Frame:
    index: int  # position in display order, from 0
    seconds: float  # since the first frame
    image: np.ndarray  # (H, W, 3) upright RGB, the same size throughout a clip


@dataclass(frozen=True)
class Selection:
    """From `start` up to, not including, `end`, the frames whose numbers divide by `every`."""

    start: float = 0.0
    end: float | None = None
    every: int = 1

    def takes(self, index: int, seconds: float) -> bool:
        return index % self.every == 0 and seconds >= self.start - SAME_TIME

    def is_over(self, seconds: float) -> bool:
        return self.end is not None and seconds >= self.end - SAME_TIME

    def estimate_length(self, frames: int, frame_rate: float) -> int:
        last = frames if self.end is None else min(frames, self.end * frame_rate)
        return max(0, round((last - self.start * frame_rate) / self.every))


EVERYTHING = Selection()


class FrameReader(ABC):
    frame_rate: float  # nominal; each frame carries its true time
    warnings: list[str]  # damage met by the latest pass
    frames_met = 0  # by that pass, whether or not they were selected

    @abstractmethod
    def estimate_length(self) -> int:
        """For progress bars only."""

    @abstractmethod
    def pictures(self) -> Iterator[Picture]:
        """One pass from the start, in display order."""

    def __iter__(self) -> Iterator[Frame]:
        return self.read()

    def read(self, selection: Selection = EVERYTHING, first: int = 0) -> Iterator[Frame]:
        for index, (seconds, pixels) in enumerate(self.pictures()):
            self.frames_met = index + 1
            if selection.is_over(seconds):
                return
            if index >= first and selection.takes(index, seconds):
                yield Frame(index, seconds, pixels())

    def read_from(self, index: int, seconds: float) -> Iterator[Frame]:
        """All frames from one whose number and time are both known, as a store knows them."""
        lazy_frames = self.read_lazily_from(index, seconds)
        return (Frame(n, time, convert()) for n, time, convert in lazy_frames)

    def read_lazily_from(self, index: int, seconds: float) -> Iterator[IndexedPicture]:
        """Like `read_from`, but the caller converts only the frames that it needs."""
        return ((n, *picture) for n, picture in enumerate(self.pictures()) if n >= index)

    def sample(self, count: int) -> Iterator[Frame]:
        """Evenly spread frames, for a quick look."""
        length = sum(1 for _ in self.pictures())
        chosen = {(2 * number + 1) * length // (2 * count) for number in range(count)}
        for index, (seconds, pixels) in enumerate(self.pictures()):
            if index in chosen:
                yield Frame(index, seconds, pixels())


def check_size(name: Path | str, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise OvsegError(
            f"{name} is {width}×{height}; the limits are {MAX_SIDE:,} pixels a side "
            f"and {MAX_PIXELS // 10**6} million in all"
        )
