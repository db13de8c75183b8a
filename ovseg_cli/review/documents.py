"""The JSON documents that the page reads."""

from typing import Any

from ovseg_cli.core.results import EditResult, FrameMask
from ovseg_cli.review.flags import TrackReview
from ovseg_cli.review.trajectory import Trajectory
from ovseg_cli.store.review_state import is_clip_accepted
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.video.palette import track_colour

Json = dict[str, Any]

CANDIDATE_PREFIX = "c"  # of a key, since candidates and tracks are numbered separately
CANDIDATE_COLOR = "#ffb866"


def describe_progress(store: TrackStore, reviews: list[TrackReview]) -> Json:
    """`reviews` are by descending weight."""
    unchecked = [review for review in reviews if not review.accepted]
    return {
        "track_count": len(reviews),
        "unchecked_count": len(unchecked),
        "is_checked": is_clip_accepted(store),
        "weight": unchecked[0].weight if unchecked else -1,
        "reason": unchecked[0].flags[0].text if unchecked and unchecked[0].flags else "",
    }


def describe_track(
    review: TrackReview, trajectory: Trajectory, revision: int, *, is_candidate: bool
) -> Json:
    flags = sorted(review.flags, key=lambda flag: flag.frame)
    color = f"#{bytes(track_colour(review.id)).hex()}"
    return vars(review) | {
        "key": f"{CANDIDATE_PREFIX * is_candidate}{review.id}",
        "is_candidate": is_candidate,
        "revision": revision,
        "color": CANDIDATE_COLOR if is_candidate else color,
        "flags": [vars(flag) for flag in flags],
        "size": trajectory.typical_size_wh,
        "sample_frames": trajectory.sample_frames,
    }


def describe_mask(mask: FrameMask, key_prefix: str = "") -> Json:
    return {"key": f"{key_prefix}{mask.track_id}", "box": mask.box, "runs": mask.runs.tolist()}


def describe_edit(edit: EditResult) -> Json:
    return {name: getattr(edit, name) for name in ("message", "tracks", "frame", "is_undone")}
