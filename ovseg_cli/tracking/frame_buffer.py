"""Frames whose masks are not yet final."""

from dataclasses import dataclass, field

from ovseg_cli.core.masks import SoftMask
from ovseg_cli.core.settings import MIN_PREDICTED_IOU
from ovseg_cli.models.aggregator import Arrays
from ovseg_cli.tracking.propagation import PropagationResult
from ovseg_cli.tracking.working_frame import WorkingFrame


@dataclass
class MaskEstimate:
    """One tracklet on one frame."""

    mask: SoftMask
    predicted_iou: float
    weight: float = 1.0  # against a mask propagated from the other side
    # Only where the mask predictor made it: its IoU with the mask that was propagated here, and
    # the memory from which to propagate it backward, until that has been done.
    keyframe_iou: float | None = None
    memory: Arrays = field(default_factory=dict)

    @property
    def is_usable(self) -> bool:
        """A mask that is predicted to be mostly wrong takes longer to correct than to draw."""
        return self.predicted_iou >= MIN_PREDICTED_IOU and not self.mask.is_empty

    @classmethod
    def from_result(cls, result: PropagationResult, start_iou: float) -> MaskEstimate:
        """`start_iou` is the predicted IoU of the keyframe's mask."""
        visibility = 1 if result.visibility is None else result.visibility
        weight = 0 if result.mask.is_empty else visibility * result.propagation_iou**2
        return cls(result.mask, start_iou * result.propagation_iou, weight)


@dataclass
class BufferedFrame:
    index: int
    seconds: float
    width: int
    height: int
    working: WorkingFrame | None  # None if the frame was skipped
    is_cut: bool = False
    estimates: dict[int, MaskEstimate] = field(default_factory=dict)  # by tracklet id
    progress: float = 0.0  # of a skipped frame, from the last processed one to the next
    is_keyframe: bool = False
