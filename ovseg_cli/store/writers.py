"""The two ways from the tracker's frames to a finished store."""

from collections.abc import Iterable

from ovseg_cli.core.settings import RenderOptions
from ovseg_cli.store.rendering import render_store
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.store.tracklet_tables import (
    link_store,
    put_summaries,
    put_tracklet_masks,
    reset_tracklet_tables,
)
from ovseg_cli.tracking.engine import Engine
from ovseg_cli.tracking.summary import TrackletFrame, TrackletSummary

MAX_UNSAVED_SUMMARIES = 1000


class WholeClipWriter:
    """Stores tracklets, and links and renders them when the clip has ended."""

    def __init__(self, store: TrackStore, options: RenderOptions | None) -> None:
        """Without `options` nothing is rendered, since the candidates go into another store."""
        reset_tracklet_tables(store)
        store.delete_tracks(store.tracks())  # of a run that was killed as it finished
        self._store, self._options = store, options
        self._unsaved: dict[int, TrackletSummary] = {}

    def add_frames(self, frames: Iterable[TrackletFrame]) -> None:
        for frame in frames:
            self._store.add_frame(frame.index, frame.seconds, frame.is_keyframe, frame.size_wh)
            put_tracklet_masks(self._store, frame.index, frame.masks)
            self._unsaved |= {summary.id: summary for summary in frame.tracklets}
        if len(self._unsaved) > MAX_UNSAVED_SUMMARIES:
            self._save_summaries()

    def commit(self) -> None:
        self._save_summaries()
        self._store.commit()

    def finish(self) -> None:
        self._save_summaries()
        link_store(self._store)
        if self._options and self._store.count_frames()[0]:
            render_store(self._store, self._options)

    def _save_summaries(self) -> None:
        put_summaries(self._store, self._unsaved.values())
        self._unsaved = {}


class CausalWriter:
    """Links and renders each frame as it comes, and stores only the result."""

    def __init__(self, store: TrackStore, engine: Engine) -> None:
        self._store, self._engine = store, engine

    def add_frames(self, frames: Iterable[TrackletFrame]) -> None:
        self._store.add(self._engine.finish_frames(frames))

    def commit(self) -> None:
        self._store.commit()

    def finish(self) -> None:
        """Nothing is left to do."""
