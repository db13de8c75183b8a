"""The features from which the `link` classifier decides whether two tracklets are one object."""

import numpy as np

from ovseg_cli.core.geometry import box_ious
from ovseg_cli.core.settings import MAX_LINK_GAP
from ovseg_cli.tracking.summary import TrackletSummary

_BORDER = 0.015  # of the frame
_MIN_SIDE = 0.01
_MIN_SECONDS = 0.2


def is_link_candidate(earlier: TrackletSummary, later: TrackletSummary) -> bool:
    """Two that one keyframe observed are two objects."""
    return bool(
        earlier.scene == later.scene
        and earlier.observations.last[0] < later.observations.first[0]
        and earlier.head[0, 0] < later.head[0, 0] < earlier.tail[-1, 0] + MAX_LINK_GAP
        and earlier.tail[-1, 0] < later.observations.first[0]
        and not earlier.observations.evidence.class_votes.keys().isdisjoint(
            later.observations.evidence.class_votes
        )
    )


def compute_link_features(
    earlier: TrackletSummary, later: TrackletSummary, rival_count: int
) -> dict[str, float]:
    """`rival_count` is the number of other tracklets that `later` might continue.

    Distances are in units of the object's width and height.
    """
    last, first = earlier.observations.last, later.observations.first
    end, start = earlier.tail[-1], later.head[0]
    size = np.maximum(np.maximum(_get_size(last), _get_size(first)), _MIN_SIDE)
    velocity, later_velocity = _fit_velocity(earlier.tail) / size, _fit_velocity(later.head) / size
    shift, duration = (_get_center(first) - _get_center(last)) / size, first[0] - last[0]
    jump, gap = (_get_center(start) - _get_center(end)) / size, start[0] - end[0]
    speed = np.linalg.norm(velocity + later_velocity) / 2
    direction = (velocity + later_velocity) / (2 * speed + 1e-6)
    ratios = np.abs(
        np.log(np.maximum(_get_size(last), _MIN_SIDE) / np.maximum(_get_size(first), _MIN_SIDE))
    )
    old, new = earlier.observations.appearance, later.observations.appearance
    return {
        "gap": np.arcsinh(4 * gap),
        "log_unobserved": np.log(duration),
        "log_jump": _log_norm(jump),
        "log_shift": _log_norm(shift),
        "log_forward_error": _log_norm(shift - velocity * duration),
        "log_backward_error": _log_norm(shift - later_velocity * duration),
        "along_track": np.arcsinh(shift @ direction),
        "log_across_track": _log_norm(shift - (shift @ direction) * direction),
        "log_speed": np.log(speed + 0.1),
        "log_velocity_change": _log_norm(velocity - later_velocity),
        "end_iou": box_ious(end[None, 1:], start[None, 1:])[0, 0],
        "width_ratio": ratios[0],
        "height_ratio": ratios[1],
        "log_size": np.log(size).mean(),
        "ends_at_border": _touches_border(end),
        "starts_at_border": _touches_border(start),
        "has_velocities": int(len(earlier.tail) > 1) + int(len(later.head) > 1),
        "log_mean_difference": np.log(1.02 - old.mean @ new.mean),
        "log_end_difference": np.log(1.02 - old.last @ new.first),
        "log_rival_count": np.log1p(rival_count),
    }


def _get_size(position: np.ndarray) -> np.ndarray:
    return position[3:] - position[1:3]


def _get_center(positions: np.ndarray) -> np.ndarray:
    return (positions[..., 3:] + positions[..., 1:3]) / 2


def _fit_velocity(positions: np.ndarray) -> np.ndarray:
    """Least squares, shrunk toward zero where the positions span little time."""
    times = positions[:, 0] - positions[:, 0].mean()
    return times @ _get_center(positions) / (times @ times + len(times) * _MIN_SECONDS**2 / 12)


def _log_norm(vector: np.ndarray) -> float:
    return float(np.log(np.linalg.norm(vector) + 0.1))


def _touches_border(position: np.ndarray) -> float:
    return float(position[1:3].min() < _BORDER or position[3:].max() > 1 - _BORDER)
