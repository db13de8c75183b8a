"""The stages joined for a caller that takes frames as they come. It knows nothing of files."""

from collections.abc import Iterable, Iterator

from ovseg_cli.core.results import FinishedFrame
from ovseg_cli.core.settings import RenderOptions
from ovseg_cli.tracking.online import OnlineLinker
from ovseg_cli.tracking.summary import TrackletFrame
from ovseg_cli.tracking.tracker import Tracker, UserMasks
from ovseg_cli.video.frames import Frame


class Engine:
    def __init__(self, tracker: Tracker, options: RenderOptions, classes: tuple[str, ...]) -> None:
        self.tracker, self.linker = tracker, OnlineLinker()
        self._options, self._classes = options, classes

    def run(self, frames: Iterable[Frame]) -> Iterator[FinishedFrame]:
        for frame in frames:
            yield from self.step(frame)
        yield from self.flush()

    def step(self, frame: Frame, user_masks: UserMasks = ()) -> list[FinishedFrame]:
        """Take the next frame, and return the frames that are now finished, if any."""
        return self.finish_frames(self.tracker.step(frame, user_masks))

    def flush(self) -> list[FinishedFrame]:
        return self.finish_frames(self.tracker.flush())

    def finish_frames(self, frames: Iterable[TrackletFrame]) -> list[FinishedFrame]:
        stats = self.tracker.state.stats
        return [self.linker.finish_frame(f, self._options, self._classes, stats) for f in frames]
