"""What the engine reports about a frame, and what an edit reports about itself."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # an edit uses these types, and must start quickly
    import numpy as np
    from supervision import Detections

Box = tuple[int, int, int, int]  # left, top, width, height, in pixels
FrameSpan = tuple[int, int]  # the first and last frame


@dataclass(frozen=True)
class TrackSummary:
    """As known so far: the class is voted on, and the score settles, as the video goes by."""

    id: int
    label: str
    score: float
    # The next best name, and its share of the class's match.
    runner_up: tuple[str, float] | None = field(default=None, compare=False, repr=False)
    accepted: bool = False  # whether a person has checked it


@dataclass(frozen=True)
class FrameMask:
    track_id: int
    runs: np.ndarray  # COCO run lengths at the frame's full size; never empty
    box: Box
    quality: float  # predicted IoU

    @property
    def region(self) -> tuple[slice, slice]:
        left, top, width, height = self.box
        return slice(top, top + height), slice(left, left + width)

    @property
    def area(self) -> int:
        return int(self.runs[1::2].sum())


@dataclass(frozen=True)
class FinishedFrame:
    index: int
    seconds: float
    size_wh: tuple[int, int]
    is_keyframe: bool
    masks: list[FrameMask]  # they do not overlap
    tracks: list[TrackSummary]  # one for each mask
    classes: tuple[str, ...]  # in the order given

    def to_arrays(self) -> np.ndarray:
        """The masks as (masks, height, width) booleans."""
        import numpy as np

        from ovseg_cli.core import rle

        arrays = np.zeros((len(self.masks), *self.size_wh[::-1]), bool)
        for array, mask in zip(arrays, self.masks, strict=True):
            array[mask.region] = rle.decode(mask.runs, mask.box, self.size_wh[1])
        return arrays

    def to_supervision(self) -> Detections:
        """Class ids are positions in `classes`."""
        import numpy as np
        from supervision import Detections

        boxes = np.array([mask.box for mask in self.masks], np.float32).reshape(-1, 4)
        return Detections(
            xyxy=np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
            mask=self.to_arrays(),
            confidence=np.array([track.score for track in self.tracks], np.float32),
            class_id=np.array([self.classes.index(track.label) for track in self.tracks], int),
            tracker_id=np.array([track.id for track in self.tracks], int),
            data={"class_name": np.array([track.label for track in self.tracks], str)},
        )


@dataclass(frozen=True)
class EditResult:
    """An entry of a clip's history. `str` gives its message."""

    index: int  # counted from 1
    kind: str
    message: str
    tracks: list[int]  # that the edit named or created
    new_tracks: list[int]
    frame: int | None  # that the edit named
    changes: dict[int, list[FrameSpan]]  # the frames on which each track's mask changed
    time: float | None  # in seconds since the epoch; 0.2.0 did not store it
    is_undone: bool = False

    def __str__(self) -> str:
        return self.message
