"""Saving a live run's frames and masks so that a crash loses none of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from ovseg_cli.core.atomic import write_atomically
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.core.results import FinishedFrame
from ovseg_cli.store.recovery import RecordingPaths
from ovseg_cli.store.track_store import ClipMetadata, TrackStore
from ovseg_cli.video.frames import Frame
from ovseg_cli.video.journal import create_journal
from ovseg_cli.video.source import Source
from ovseg_cli.video.writer import VideoEncoder

INTERRUPTED_WARNING = "the live run was interrupted"


@dataclass(frozen=True)
class Recorder:
    _store: TrackStore
    _encoder: VideoEncoder

    def append_frame(self, frame: Frame, result: FinishedFrame) -> None:
        """On return, the frame survives `kill -9`."""
        self._encoder.write_frame(frame)  # first, so that the store is never ahead of the video
        self._store.add([result])
        self._store.commit()

    def save_summary(self, warnings: list[str], tally: RejectionStats) -> None:
        self._store.note(warnings=warnings, left_out=asdict(tally))
        self._store.commit()


@contextmanager
def create_recorder(
    paths: RecordingPaths, facts: ClipMetadata, first_frame: Frame
) -> Iterator[Recorder]:
    """`recover_recordings` turns what it writes into a clip."""
    paths.work_directory.mkdir(parents=True)
    with (
        write_atomically(paths.store) as partial,
        TrackStore.create(partial, facts, Source(paths.mp4)) as store,
    ):
        store.note(warnings=[INTERRUPTED_WARNING])
        store.commit()
    with (
        TrackStore(paths.store) as store,
        create_journal(paths.journal, first_frame, facts.frame_rate) as encoder,
    ):
        # A commit then needs no fsync, and a power loss still leaves a consistent store.
        store.database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        yield Recorder(store, encoder)
