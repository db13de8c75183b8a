"""What linking knows of a tracklet. It holds no pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ovseg_cli.core.results import FrameMask
from ovseg_cli.tracking.appearance import Appearance
from ovseg_cli.tracking.evidence import Evidence

END_SECONDS = 1.2  # of a trajectory, kept at each end


@dataclass(frozen=True)
class Observations:
    """A position is (seconds, left, top, right, bottom), in fractions of the frame."""

    first: np.ndarray  # position
    last: np.ndarray  # position
    appearance: Appearance
    evidence: Evidence

    def __add__(self, later: Observations) -> Observations:
        appearance, evidence = self.appearance + later.appearance, self.evidence + later.evidence
        return Observations(self.first, later.last, appearance, evidence)


@dataclass(frozen=True)
class TrackletSummary:
    id: int
    scene: int  # shots that look alike have one number
    observations: Observations
    head: np.ndarray  # (N, 5): its first positions
    tail: np.ndarray  # (N, 5): its latest positions


@dataclass(frozen=True)
class TrackletFrame:
    """The tracking stage's result. Each mask's `track_id` is a tracklet's id."""

    index: int
    seconds: float
    size_wh: tuple[int, int]
    is_keyframe: bool
    masks: list[FrameMask]  # they may overlap
    tracklets: list[TrackletSummary]  # one for each mask, as known so far
    end_times: dict[int, float]  # of the tracklets that reach this frame; infinite if not yet known


def take_head(positions: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    rows = np.asarray(positions)
    return rows[: max(2, (rows[:, 0] <= rows[0, 0] + END_SECONDS).sum())]


def take_tail(positions: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    rows = np.asarray(positions)
    return rows[-max(2, (rows[:, 0] >= rows[-1, 0] - END_SECONDS).sum()) :]
