"""What a person has done to a clip's tracks, derived from the edit journal."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ovseg_cli.core.results import FrameMask, FrameSpan
from ovseg_cli.store.acceptance import read_accepted_tracks
from ovseg_cli.store.journal import Edit, Journal
from ovseg_cli.store.track_store import TrackStore, decode_mask_row

ACCEPTANCE_KINDS = ("accept", "unaccept")
DRAWING_KINDS = ("fix", "add")


@dataclass(frozen=True)
class ReviewProgress:
    track_count: int
    accepted_count: int
    locked_count: int  # accepted or corrected
    is_complete: bool  # as `is_clip_accepted`


@dataclass
class ReviewState:
    """The sets may include ids of tracks that no longer exist."""

    accepted: set[int] = field(default_factory=set)
    corrected: set[int] = field(default_factory=set)  # named by a correction, or created by one
    edited: set[int] = field(default_factory=set)  # also those that a correction took pixels from
    drawn_frames: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    removed_spans: dict[int, list[FrameSpan]] = field(default_factory=lambda: defaultdict(list))
    last_track_id: int = 0  # the highest that an edit has recorded

    @property
    def locked(self) -> set[int]:
        """The tracks that only an edit that names them may change."""
        return self.accepted | self.corrected


def read_review_state(store: TrackStore) -> ReviewState:
    state = ReviewState(read_accepted_tracks(store.database))
    for edit in Journal(store).read_edits():
        touched = edit.get_touched_tracks()
        state.last_track_id = max([state.last_track_id, edit.last_track, *touched])
        if not edit.is_correction:
            continue
        state.edited |= touched
        if edit.kind not in ACCEPTANCE_KINDS:
            state.corrected.update(edit.tracks)
            _apply_to_frames(state, edit, store)
    return state


def get_locked_tracks(store: TrackStore) -> set[int]:
    """Return the existing tracks that are accepted or corrected."""
    return read_review_state(store).locked & _read_track_ids(store)


def get_review_progress(store: TrackStore) -> ReviewProgress:
    state, tracks = read_review_state(store), _read_track_ids(store)
    counts = len(tracks), len(tracks & state.accepted), len(tracks & state.locked)
    return ReviewProgress(*counts, is_clip_accepted(store))


def is_clip_accepted(store: TrackStore) -> bool:
    """Every track is accepted. Without tracks, the last correction must be `accept`."""
    if tracks := _read_track_ids(store):
        return tracks <= read_accepted_tracks(store.database)
    query = """SELECT kind FROM edits WHERE json_extract(details, '$.is_correction') IS NULL
        ORDER BY edit DESC LIMIT 1"""
    return store.database.execute(query).fetchone() == ("accept",)


def get_last_track_id(store: TrackStore) -> int:
    """Tracks that are dropped, or under the threshold, count too, so that no id is used twice."""
    tables = filter(store.has_table, ("tracks", "candidates"))
    maxima = (store.database.execute(f"SELECT max(track) FROM {t}").fetchone()[0] for t in tables)
    return max(read_review_state(store).last_track_id, *(value or 0 for value in maxima))


def iter_dropped_masks(store: TrackStore) -> Iterator[tuple[int, str, FrameMask]]:
    """Yield the frame, class and mask of each track that a `drop` removed."""
    query = "SELECT * FROM masks_before WHERE edit = ?"
    for edit in Journal(store).read_edits("drop"):
        labels, dropped = {row[0]: row[1] for row in edit.rows}, set(edit.tracks)
        for _, frame, track, *values in store.database.execute(query, [edit.index]).fetchall():
            if track in dropped:
                yield frame, labels[track], decode_mask_row(track, *values)


def _read_track_ids(store: TrackStore) -> set[int]:
    return {track for (track,) in store.database.execute("SELECT track FROM tracks")}


def _apply_to_frames(state: ReviewState, edit: Edit, store: TrackStore) -> None:
    drawn, removed = state.drawn_frames, state.removed_spans
    match edit.kind, edit.tracks, edit.frame:
        case "fix" | "add", [track, *_], int(frame):
            drawn[track].update(edit.drawn_frames or [frame])
        case "trim", [track], _ if edit.removed_span:
            first, last = edit.removed_span
            drawn[track] = {frame for frame in drawn[track] if not first <= frame <= last}
            removed[track].append((first, last))
        case "split", [track, new_track], int(frame):
            drawn[new_track] = {index for index in drawn[track] if index >= frame}
            drawn[track] -= drawn[new_track]
            first, last = edit.removed_span or (frame, store.indices[-1])  # 0.2.0 stored no span
            removed[new_track] = [*removed[track], (0, first - 1)]
            removed[track].append((first, last))
        case "merge", [track, *others], _:
            for other in others:
                drawn[track] |= drawn.pop(other, set())
                removed[track] += removed.pop(other, [])
