"""Making tracks of candidates that rendering left out."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count, groupby
from operator import index, itemgetter

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.store.candidates import list_candidates, read_candidate_masks
from ovseg_cli.store.covering import subtract_covers
from ovseg_cli.store.review_state import get_last_track_id
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.store.tracklet_tables import read_candidates, set_candidate_track


def put_candidate_tracks(store: TrackStore, candidates: Sequence[int]) -> list[int]:
    """Put them behind all other tracks, and return their track ids. Call it within an edit."""
    available = {entry.id for entry in list_candidates(store)}
    if missing := [key for key in candidates if key not in available]:
        raise OvsegError(f"{store.path.stem} has no candidate {missing[0]} to promote")
    summaries, unused_ids = read_candidates(store), count(get_last_track_id(store) + 1)
    ids = {index(key): summaries[key].id or next(unused_ids) for key in dict.fromkeys(candidates)}
    for key, track in ids.items():
        set_candidate_track(store, key, track)
        store.put_track(replace(summaries[key], id=track))
    size_wh, hidden = store.size_wh, set(ids)
    for frame, rows in groupby(read_candidate_masks(store, ids), itemgetter(0)):
        covers = store.masks_in(frame)
        for _, mask in sorted(rows, key=lambda row: -summaries[row[1].track_id].score):
            if rest := subtract_covers(mask, covers, size_wh):
                store.put_mask(frame, replace(rest, track_id=ids[mask.track_id]))
                covers.append(rest)
                hidden.discard(mask.track_id)
    if hidden:
        raise OvsegError(f"candidate {min(hidden)} is covered by other tracks on every frame")
    return list(ids.values())
