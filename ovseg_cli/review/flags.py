"""Why a track needs checking, and at which frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ovseg_cli.review.trajectory import Trajectory
from ovseg_cli.store.review_queries import read_track_boxes
from ovseg_cli.store.track_store import TrackStore

LOW_SCORE = 0.7
MIN_RUNNER_UP_RATIO = 0.75  # of the class's own match
MAX_PREDICTED_IOU_DROP = 0.4  # as a fraction of the track's median
MAX_AREA_RATIO = 2.0  # between consecutive frames
MIN_AREA_FRACTION = 0.4  # of the median; a smaller object is entering or leaving
MAX_SHORT_GAP_FRAMES = 2
CROSSING_IOU = 0.4
MAX_CROSSING_FLAGS = 3


@dataclass(frozen=True)
class ReviewFlag:
    kind: str
    weight: float  # from 0 to 1
    text: str
    frame: int


@dataclass(frozen=True)
class TrackReview:
    id: int
    label: str
    score: float
    accepted: bool
    spans: list[list[int]]
    flags: list[ReviewFlag]  # by descending weight

    @property
    def weight(self) -> float:
        """Each kind of flag counts once. An accepted track has -1."""
        weights = {flag.kind: flag.weight for flag in reversed(self.flags)}
        return -1 if self.accepted else sum(weights.values())


def rank_tracks_for_review(store: TrackStore) -> list[TrackReview]:
    """Return the tracks by descending weight."""
    return TrackRanker().rank_tracks(store)


class TrackRanker:
    """Caches what depends on masks, so that after an edit only the changed tracks are read."""

    def __init__(self) -> None:
        self.trajectories: dict[int, Trajectory] = {}
        self._motion_flags: dict[int, list[ReviewFlag]] = {}
        self._crossings: dict[int, dict[int, tuple[float, int]]] = {}  # IoU and frame, by pair

    def invalidate_tracks(self, track_ids: Iterable[int]) -> None:
        for track_id in self.trajectories.keys() & track_ids:
            del self.trajectories[track_id], self._motion_flags[track_id]
            for other_id in self._crossings.pop(track_id):
                del self._crossings[other_id][track_id]

    def rank_tracks(self, store: TrackStore) -> list[TrackReview]:
        tracks, disputes = store.tracks(), store.disputes()
        self.invalidate_tracks(self.trajectories.keys() - tracks.keys())
        self._load_tracks(store, sorted(tracks.keys() - self.trajectories.keys()))
        reviews = []
        for track in tracks.values():
            trajectory = self.trajectories[track.id]
            middle = int(trajectory.frames[len(trajectory.frames) // 2])
            flags = list(self._motion_flags[track.id])
            if track.score < LOW_SCORE:
                weight = 1 - track.score / LOW_SCORE / 2
                flags.append(ReviewFlag("score", weight, "low score", middle))
            label, runner_up, ratio = disputes.get(track.id, ("", "", 0))
            if label == track.label and ratio > MIN_RUNNER_UP_RATIO:
                text = f"disputed class: {runner_up}?"
                flags.append(ReviewFlag("class", min(ratio / 2, 1), text, middle))
            crossings = sorted(self._crossings[track.id].items(), key=lambda item: -item[1][0])
            flags += [
                ReviewFlag("crossing", 0.45, f"possible id switch with #{other_id}", frame)
                for other_id, (_, frame) in crossings
                if tracks[other_id].label == track.label
            ][:MAX_CROSSING_FLAGS]
            flags.sort(key=lambda flag: -flag.weight)
            summary = track.id, track.label, track.score, track.accepted
            reviews.append(TrackReview(*summary, trajectory.spans, flags))
        return sorted(reviews, key=lambda review: (-review.weight, review.score))

    def _load_tracks(self, store: TrackStore, track_ids: list[int]) -> None:
        if not track_ids:
            return
        step, cached_count = store.indices.step, len(self.trajectories)
        loaded = {
            key: Trajectory.from_rows(read_track_boxes(store, key), step) for key in track_ids
        }
        self.trajectories |= loaded
        all_ids = list(self.trajectories)
        extents = np.array([trajectory.extent for trajectory in self.trajectories.values()])
        for index, (track_id, trajectory) in enumerate(loaded.items(), cached_count):
            self._motion_flags[track_id] = [*_flag_drift(trajectory), *_flag_gaps(trajectory)]
            self._crossings[track_id] = {}
            start, end = trajectory.extent
            overlaps = ((extents[:index, 0] < end) & (extents[:index, 1] > start)).all(1)
            for other_id in (all_ids[other_index] for other_index in np.flatnonzero(overlaps)):
                if crossing := _find_crossing(trajectory, self.trajectories[other_id]):
                    self._crossings[track_id][other_id] = crossing
                    self._crossings[other_id][track_id] = crossing


def _flag_drift(trajectory: Trajectory) -> Iterator[ReviewFlag]:
    """Yield the frame at which the predicted IoU or the box's area is furthest past its limit."""
    areas, ious = trajectory.boxes[:, 2:].prod(1), trajectory.predicted_ious
    is_in_view = areas > MIN_AREA_FRACTION * np.median(areas)
    iou_drops = (1 - ious / max(np.median(ious), 1e-6)) * is_in_view / MAX_PREDICTED_IOU_DROP
    is_comparable = (np.diff(trajectory.frames) == trajectory.step) & is_in_view[1:]
    area_changes = np.abs(np.diff(np.log(areas))) * (is_comparable & is_in_view[:-1])
    severity = np.maximum(iou_drops, np.append(0, area_changes) / np.log(MAX_AREA_RATIO))
    if severity.max() > 1:
        frame, weight = int(trajectory.frames[severity.argmax()]), 0.4 * float(severity.max())
        yield ReviewFlag("drift", min(weight, 1), f"drift at frame {frame}", frame)


def _flag_gaps(trajectory: Trajectory) -> Iterator[ReviewFlag]:
    """Each flag is on a frame with a mask: after a long gap, where the id is in question."""
    step = trajectory.step
    for (_, before), (after, _) in pairwise(trajectory.spans):
        if (length := (after - before) // step - 1) > MAX_SHORT_GAP_FRAMES:
            text = f"possible id switch: back after {length} frames"
            yield ReviewFlag("gap", 0.5, text, after)
        else:
            yield ReviewFlag("gap", 0.2, f"gap after frame {before}", before)


def _find_crossing(a: Trajectory, b: Trajectory) -> tuple[float, int] | None:
    """Return the peak box IoU and its frame, if the boxes coincide once and are apart once."""
    first_frame, ious = a.compute_box_ious(b)
    if (ious > CROSSING_IOU).any() and (ious < CROSSING_IOU / 2).any():
        peak = int(np.nanargmax(ious))
        return float(ious[peak]), first_frame + peak * a.step
    return None
