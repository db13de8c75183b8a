"""The candidate tracks that rendering left out, usually for being under the threshold."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ovseg_cli.core.results import FrameMask
from ovseg_cli.store.review_state import read_review_state
from ovseg_cli.store.track_store import TrackStore, decode_mask_row

_JOINED_MASKS = "tracklet_masks CROSS JOIN tracklets USING (tracklet)"


@dataclass(frozen=True)
class CandidateTrack:
    id: int  # a candidate id, which is not a track id
    label: str
    score: float
    first_frame: int
    last_frame: int
    frame_count: int


def list_candidates(store: TrackStore, min_score: float = 0.0) -> list[CandidateTrack]:
    """Return those that can be promoted, likeliest first. A store of 0.2.0 has none."""
    if not store.has_table("candidates"):
        return []
    query = f"""SELECT track, candidate, label, score, first, last, frame_count
    FROM candidates JOIN (
        SELECT candidate, min(frame) AS first, max(frame) AS last,
            count(DISTINCT frame) AS frame_count FROM {_JOINED_MASKS} GROUP BY candidate
    ) USING (candidate) WHERE score >= ? ORDER BY score DESC, candidate"""
    used = read_review_state(store).edited | store.tracks().keys()
    rows = store.database.execute(query, [min_score])
    return [CandidateTrack(*row) for track, *row in rows if track not in used]


def read_candidate_masks(
    store: TrackStore, candidates: Collection[int], first: int = 0, last: int = 2**62
) -> Iterator[tuple[int, FrameMask]]:
    """Yield each candidate's best mask on each frame, in order. `track_id` is the candidate id."""
    query = f"""SELECT frame, candidate, max(quality), x, y, width, height, runs
        FROM {_JOINED_MASKS}
        WHERE frame BETWEEN ? AND ? AND candidate IN (SELECT value FROM json_each(?))
        GROUP BY frame, candidate ORDER BY frame"""
    if candidates:
        for frame, *row in store.database.execute(query, (first, last, json.dumps([*candidates]))):
            yield frame, decode_mask_row(*row)
