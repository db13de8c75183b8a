"""Recognizing a candidate as an object that the clip already has, or that the user dropped."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from ovseg_cli.core.mask_algebra import compute_mask_iou
from ovseg_cli.core.results import FrameMask, FrameSpan
from ovseg_cli.store.review_state import iter_dropped_masks
from ovseg_cli.store.track_store import TrackStore, decode_mask_row
from ovseg_cli.store.tracklet_tables import iter_candidate_rows, read_candidate_frames

MIN_DUPLICATE_IOU = 0.5  # as scorers match masks
MIN_REMAINING_FRACTION = 0.1  # of a duplicate's frames; fewer are only a different first or last


def find_duplicate_spans(
    store: TrackStore, labels: Mapping[int, str], tracks: Collection[int]
) -> dict[int, list[FrameSpan]]:
    """Return the frames on which each of the candidates in `labels` must not be shown.

    A candidate duplicates one of `tracks`, or a dropped track of its own class, if their masks
    match on most of the frames that both have. It is then hidden from that track's first frame to
    its last, so that no remnant shows where a correction differs from it.
    """
    dropped: dict[int, list[FrameMask]] = defaultdict(list)
    dropped_labels: dict[int, str] = {}
    spans: dict[int, FrameSpan] = {}
    for frame, label, mask in iter_dropped_masks(store):
        dropped[frame].append(mask)
        dropped_labels[mask.track_id] = label
        first, last = spans.get(mask.track_id, (frame, frame))
        spans[mask.track_id] = min(first, frame), max(last, frame)
    if not tracks and not dropped:
        return {}
    candidate_frames: dict[int, list[int]] = defaultdict(list)
    track_frames: dict[int, set[int]] = defaultdict(set)
    match_counts: Counter[tuple[int, int]] = Counter()
    for frame, rows in iter_candidate_rows(store, labels, read_candidate_frames(store, labels)):
        others = [decode_mask_row(*row) for row in store.read_mask_rows(frame) if row[0] in tracks]
        for other in (others := others + dropped.get(frame, [])):
            track_frames[other.track_id].add(frame)
        for mask in (decode_mask_row(*row) for row in rows):
            candidate_frames[key := mask.track_id].append(frame)
            match_counts.update(
                (key, other.track_id)
                for other in others
                if dropped_labels.get(other.track_id, labels[key]) == labels[key]
                and compute_mask_iou(mask, other) > MIN_DUPLICATE_IOU
            )
    hidden: dict[int, list[FrameSpan]] = defaultdict(list)
    span_query = "SELECT min(frame), max(frame) FROM masks WHERE track = ?"
    for (key, track), count in match_counts.items():
        if 2 * count > len(track_frames[track].intersection(candidate_frames[key])):
            span = spans.get(track) or store.database.execute(span_query, [track]).fetchone()
            hidden[key].append(span)
    for key, frames in ((key, candidate_frames[key]) for key in hidden):
        remaining_count = sum(not is_in_spans(frame, hidden[key]) for frame in frames)
        if remaining_count < MIN_REMAINING_FRACTION * len(frames):
            hidden[key] = [(frames[0], frames[-1])]
    return dict(hidden)


def is_in_spans(frame: int, spans: Collection[FrameSpan]) -> bool:
    return any(first <= frame <= last for first, last in spans)
