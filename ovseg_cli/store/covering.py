"""Drawing a mask over other tracks, and returning their pixels when it is removed."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.mask_algebra import (
    MIN_REMAINING_FRACTION,
    count_shared_pixels,
    subtract_masks,
)
from ovseg_cli.core.results import FrameMask
from ovseg_cli.store.journal import Journal
from ovseg_cli.store.review_state import DRAWING_KINDS, ReviewState, read_review_state
from ovseg_cli.store.track_store import TrackStore, decode_mask_row


@dataclass(frozen=True)
class CoveredTrack:
    track: int
    fraction: float  # of its mask on that frame
    is_locked: bool  # if so, it keeps its pixels unless `take_from` names it


def find_covered_tracks(
    store: TrackStore, state: ReviewState, track: int | None, frame: int, mask: FrameMask
) -> list[CoveredTrack]:
    """Return the tracks other than `track` that `mask` overlaps, the most covered first."""
    covered = [
        CoveredTrack(other.track_id, shared / other.area, other.track_id in state.locked)
        for other in store.masks_in(frame)
        if other.track_id != track and (shared := count_shared_pixels(other, mask))
    ]
    return sorted(covered, key=lambda entry: -entry.fraction)


def subtract_covers(
    mask: FrameMask, covers: Iterable[FrameMask], size_wh: tuple[int, int]
) -> FrameMask | None:
    """Return None if they hide all of `mask` but a rim."""
    rest = subtract_masks(mask, covers, size_wh)
    return rest if rest and rest.area >= MIN_REMAINING_FRACTION * mask.area else None


def check_visibility(
    store: TrackStore, masks: Mapping[int, FrameMask], named_tracks: set[int]
) -> None:
    """Raise if locked tracks other than `named_tracks` hide one of `masks`, which are by frame."""
    locked = read_review_state(store).locked - named_tracks
    for frame, mask in masks.items():
        store.seconds_at(frame)
        covers = [other for other in store.masks_in(frame) if other.track_id in locked]
        if not subtract_covers(mask, covers, store.size_wh):
            track = max(covers, key=lambda other: count_shared_pixels(other, mask)).track_id
            raise OvsegError(
                f"on frame {frame} the mask is hidden by track {track}, which is accepted or "
                f"corrected: use --take-from {track} to cover it"
            )


def put_covering_masks(
    store: TrackStore,
    track: int,
    masks: Mapping[int, FrameMask],
    drawn_frames: Collection[int],
    take_from: Collection[int],
) -> None:
    """Put `masks` behind locked tracks and in front of all others. A hidden one is skipped.

    A propagated mask also goes behind the drawn masks of the tracks in `take_from`.
    """
    state, size_wh = read_review_state(store), store.size_wh
    locked = state.locked.difference(take_from)
    for frame, mask in masks.items():
        others = [other for other in store.masks_in(frame) if other.track_id != track]
        covers = (
            other
            for other in others
            if other.track_id in locked
            or (frame not in drawn_frames and frame in state.drawn_frames[other.track_id])
        )
        if not (visible := subtract_covers(mask, covers, size_wh)):
            continue
        for other in others:
            if (rest := subtract_covers(other, [visible], size_wh)) is not other:
                replace_mask(store, frame, other.track_id, rest)
        replace_mask(store, frame, track, visible)


def replace_mask(store: TrackStore, frame: int, track: int, mask: FrameMask | None) -> None:
    store.database.execute("DELETE FROM masks WHERE frame = ? AND track = ?", (frame, track))
    if mask:
        store.put_mask(frame, replace(mask, track_id=track))


def restore_covered_masks(
    store: TrackStore, removed: Iterable[tuple[int, FrameMask]], excluded_tracks: Collection[int]
) -> list[int]:
    """Return the pixels of the `removed` masks to the tracks that a fix or an add took them from.

    A track that an edit has named since then stays as it is. Returns the restored tracks.
    """
    covered = _find_covered_rows(store)
    for track in excluded_tracks:
        covered.pop(track, None)
    query = """SELECT edit, track, quality, x, y, width, height, runs FROM masks_before
        WHERE frame = ? ORDER BY edit DESC"""
    execute, size_wh, restored = store.database.execute, store.size_wh, set[int]()
    for frame, removed_mask in removed:
        for index, track, *values in execute(query, [frame]).fetchall():
            if index not in covered.get(track, {}):
                continue
            earlier = decode_mask_row(track, *values)
            if not count_shared_pixels(earlier, removed_mask):
                continue
            others = (mask for mask in store.masks_in(frame) if mask.track_id != track)
            if not (rest := subtract_masks(earlier, others, size_wh)):
                continue
            if row := covered[track][index]:
                execute("INSERT OR IGNORE INTO tracks VALUES (?, ?, ?)", row)
            if execute("SELECT 1 FROM tracks WHERE track = ?", [track]).fetchone():
                replace_mask(store, frame, track, rest)
                restored.add(track)
    return sorted(restored)


def _find_covered_rows(store: TrackStore) -> dict[int, dict[int, tuple[int, str, float] | None]]:
    """By track, then by the edit that covered it: its row of `tracks`, if it may be recreated."""
    covered: dict[int, dict[int, tuple[int, str, float] | None]] = {}
    for edit in Journal(store).read_edits():
        if not edit.is_correction:  # it may have replaced the covered tracks with new ones
            covered = {track: dict.fromkeys(rows) for track, rows in covered.items()}
        for track in edit.tracks:
            covered.pop(track, None)
        if edit.kind in DRAWING_KINDS:
            rows = {row[0]: row for row in edit.rows}
            for track in edit.get_touched_tracks() - set(edit.tracks):
                earlier = covered.setdefault(track, {})
                earlier[edit.index] = None
                if track in rows:
                    covered[track] = dict.fromkeys(earlier, rows[track])
    return covered
