"""A track's boxes over time, which is all that the review flags need of its masks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Trajectory:
    frames: np.ndarray  # (N,) ascending frame indices
    predicted_ious: np.ndarray  # (N,)
    boxes: np.ndarray  # (N, 4) left, top, width, height
    step: int  # between labelled frames

    @classmethod
    def from_rows(cls, rows: list[tuple], step: int) -> Trajectory:
        """`rows` are (frame, quality, x, y, width, height), in frame order."""
        table = np.array(rows, float)
        return cls(table[:, 0].astype(int), table[:, 1], table[:, 2:], step)

    @cached_property
    def spans(self) -> list[list[int]]:
        """The first and last frame of each run of consecutive frames."""
        runs = np.split(self.frames, np.flatnonzero(np.diff(self.frames) > self.step) + 1)
        return [[int(run[0]), int(run[-1])] for run in runs]

    @cached_property
    def extent(self) -> np.ndarray:
        """(2, 3): the minimum and the exclusive maximum of frame, x and y."""
        ends = self.boxes[:, :2] + self.boxes[:, 2:]
        start = self.frames[0], *self.boxes[:, :2].min(0)
        return np.array([start, (self.frames[-1] + 1, *ends.max(0))])

    @cached_property
    def typical_size_wh(self) -> list[float]:
        """The 75th percentile, since the object is smaller while it is partly hidden."""
        return np.sort(self.boxes[:, 2:], axis=0)[len(self.boxes) * 3 // 4].tolist()

    @cached_property
    def sample_frames(self) -> list[int]:
        """One frame from each third of the track.

        Each is the frame nearest the third's middle among those whose position in the clip is
        divisible by the highest power of two, so that tracks share frames and few are decoded.
        """
        samples = []
        for third in np.array_split(self.frames, min(3, len(self.frames))):
            positions = third // self.step
            alignment = np.minimum(positions & -positions, 64)
            aligned = third[alignment == alignment.max()]
            samples.append(int(aligned[len(aligned) // 2]))
        return samples

    def compute_box_ious(self, other: Trajectory) -> tuple[int, np.ndarray]:
        """Return the first frame of the common range, and the IoUs from it; NaN in a gap."""
        first = int(max(self.frames[0], other.frames[0]))
        a, b = (t._corners[:, (first - t.frames[0]) // t.step :] for t in (self, other))
        a, b = a[:, : b.shape[1]], b[:, : a.shape[1]]
        shared = (np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2])).clip(0).prod(0)
        return first, shared / (a[4] + b[4] - shared)

    @cached_property
    def _corners(self) -> np.ndarray:
        """(5, frames): left, top, right, bottom and area on every frame; NaN in a gap."""
        positions = (self.frames - self.frames[0]) // self.step
        start, size = self.boxes[:, :2].T, self.boxes[:, 2:].T
        corners = np.full((5, positions[-1] + 1), np.nan, np.float32)
        corners[:, positions] = [*start, *(start + size), size.prod(0)]
        return corners
