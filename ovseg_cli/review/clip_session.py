"""An open clip: what the page reads of it, cached until its store changes."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from threading import Lock

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.files import file_stamp
from ovseg_cli.core.results import EditResult
from ovseg_cli.core.settings import DEFAULT_THRESHOLD
from ovseg_cli.pipeline.run import Run
from ovseg_cli.review import documents
from ovseg_cli.review.documents import Json
from ovseg_cli.review.flags import TrackRanker, TrackReview
from ovseg_cli.review.frame_images import FrameImages
from ovseg_cli.review.trajectory import Trajectory
from ovseg_cli.store.candidates import list_candidates, read_candidate_masks
from ovseg_cli.store.edits import StoreEditor
from ovseg_cli.store.footage import Footage
from ovseg_cli.store.registry import list_class_names
from ovseg_cli.store.review_queries import read_candidate_boxes
from ovseg_cli.store.review_state import ACCEPTANCE_KINDS, DRAWING_KINDS
from ovseg_cli.store.track_store import TrackStore

_KINDS_THAT_KEEP_CANDIDATES = {
    *ACCEPTANCE_KINDS,
    *DRAWING_KINDS,
    "drop",
    "merge",
    "relabel",
    "split",
    "trim",
}
_revisions = count(1)  # shared, so that a reopened session repeats no revision


@dataclass
class _Cache:
    stamp: str  # of the store's file
    revision: int = field(default_factory=_revisions.__next__)
    mask_revision: int = field(default_factory=_revisions.__next__)
    track_revisions: dict[int, int] = field(default_factory=dict)
    ranker: TrackRanker = field(default_factory=TrackRanker)
    candidates: list[Json] | None = None


class ClipSession:
    """Thread-safe. The page caches by the revisions of the clip, its masks and each track."""

    def __init__(self, run: Run, name: str) -> None:
        self._run, self._name = run, name
        self._lock = Lock()
        self._cache = _Cache(self._read_store_stamp())

    def open_store(self) -> TrackStore:
        return self._run.store(self._name)

    @cached_property
    def footage(self) -> Footage:
        return self._run.footage(self._name)

    @cached_property
    def images(self) -> FrameImages:
        return FrameImages(self.footage)

    def describe_progress(self) -> Json:
        with self._rank_tracks() as (store, reviews):
            return documents.describe_progress(store, reviews)

    def describe_clip(self) -> Json:
        with self._rank_tracks() as (store, reviews):
            indices, metadata = store.indices, store.facts
            labels = [*list_class_names(store.path), *(review.label for review in reviews)]
            threshold = metadata.fingerprint.get("settings", {}).get("threshold")
            return {
                "name": self._name,
                "revision": self._cache.revision,
                "mask_revision": self._cache.mask_revision,
                "size": store.size_wh,
                "first": indices[0],
                "last": indices[-1],
                "step": indices.step,
                "frame_rate": metadata.frame_rate,
                "threshold": DEFAULT_THRESHOLD if threshold is None else threshold,
                "has_candidates": store.has_table("candidates"),
                "classes": list(dict.fromkeys(labels)),
                "summary": documents.describe_progress(store, reviews),
                "tracks": list(map(self._describe_track, reviews)),
                "history": list(map(documents.describe_edit, StoreEditor(store).get_history())),
            }

    def describe_candidates(self) -> list[Json]:
        """Likeliest first."""
        if (candidates := self._cache.candidates) is None:
            with self._lock, self.open_store() as store:
                candidates = self._cache.candidates = self._read_candidates(store)
        return candidates

    def describe_masks(self, first: int, frame_count: int, with_candidates: bool) -> list[Json]:
        """Return the time and the masks of the labelled frames from `first` on."""
        candidate_ids = [c["id"] for c in self.describe_candidates()] if with_candidates else []
        with self.open_store() as store:
            store.seconds_at(first)  # raises if the frame is not labelled
            indices = store.indices[store.indices.index(first) :][:frame_count]
            masks = {n: list(map(documents.describe_mask, store.masks_in(n))) for n in indices}
            for index, mask in read_candidate_masks(store, candidate_ids, first, indices[-1]):
                masks[index].append(documents.describe_mask(mask, documents.CANDIDATE_PREFIX))
            return [{"index": n, "seconds": store.seconds_at(n), "masks": masks[n]} for n in masks]

    def apply_edit(self, revision: int, edit: Callable[[StoreEditor], EditResult]) -> EditResult:
        """`revision` is the one that the page shows, so that it never undoes an unseen edit."""
        with self._lock:
            self._check_store_stamp()
            if revision != self._cache.revision:
                raise OvsegError(
                    "This clip was changed elsewhere, so your edit was not applied. It is reloaded."
                )
            with self._run.editing(self._name) as editor:
                result = edit(editor)
            self._cache.stamp, self._cache.revision = self._read_store_stamp(), next(_revisions)
            if result.changes:
                self._invalidate_tracks(result.changes)
            if result.kind not in _KINDS_THAT_KEEP_CANDIDATES:
                self._cache.candidates = None
            return result

    @contextmanager
    def _rank_tracks(self) -> Iterator[tuple[TrackStore, list[TrackReview]]]:
        with self._lock, self.open_store() as store:
            store.database.execute("BEGIN")  # so that no other process commits between the queries
            store.has_table("tracks")  # the first query takes the lock
            self._check_store_stamp()
            yield store, self._cache.ranker.rank_tracks(store)

    def _describe_track(self, review: TrackReview) -> Json:
        trajectory = self._cache.ranker.trajectories[review.id]
        revision = self._cache.track_revisions.setdefault(review.id, self._cache.revision)
        return documents.describe_track(review, trajectory, revision, is_candidate=False)

    def _read_candidates(self, store: TrackStore) -> list[Json]:
        candidates, described = list_candidates(store), []
        boxes = read_candidate_boxes(store, [c.id for c in candidates]) if candidates else {}
        for candidate in candidates:
            trajectory = Trajectory.from_rows(boxes[candidate.id], store.indices.step)
            summary = candidate.id, candidate.label, candidate.score, False
            review = TrackReview(*summary, trajectory.spans, flags=[])
            described.append(
                documents.describe_track(
                    review, trajectory, self._cache.revision, is_candidate=True
                )
            )
        return described

    def _invalidate_tracks(self, track_ids: Collection[int]) -> None:
        self._cache.mask_revision = self._cache.revision
        self._cache.track_revisions |= dict.fromkeys(track_ids, self._cache.revision)
        self._cache.ranker.invalidate_tracks(track_ids)

    def _read_store_stamp(self) -> str:
        return file_stamp(self._run.out.store(self._name))

    def _check_store_stamp(self) -> None:
        """Discard the cache if another process has written to the store."""
        if (stamp := self._read_store_stamp()) != self._cache.stamp:
            self._cache = _Cache(stamp)
