"""Ways to propagate masks from one frame to the next, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ovseg_cli.core.flow import warp
from ovseg_cli.core.masks import OUTSIDE, WHOLE_FRAME, SoftMask
from ovseg_cli.models.aggregator import Aggregator, Arrays
from ovseg_cli.tracking.working_frame import WorkingFrame


@dataclass(frozen=True)
class PropagationSeed:
    """An object on a keyframe. The embeddings are zero if only its mask is known."""

    mask: SoftMask
    embedding: np.ndarray
    text: np.ndarray
    max_iou_loss: float = 0.0  # the IoU that may be given up on a frame, to save time


@dataclass(frozen=True)
class PropagationResult:
    mask: SoftMask
    propagation_iou: float  # expected, if the keyframe's mask was true; 1 if it cannot tell
    memory: Arrays
    visibility: float | None = None  # the chance that the object is in view, if it can tell

    @classmethod
    def from_network(cls, memory: Arrays) -> PropagationResult:
        propagation_iou, visibility = memory["quality"].tolist()
        return cls(
            SoftMask(memory["logits"][0], memory["windows"]), propagation_iou, memory, visibility
        )


class Propagator(ABC):
    """Holds no state: all that it knows of an object is in that object's memory."""

    @abstractmethod
    def initialize_memory(
        self, working: WorkingFrame, seeds: Sequence[PropagationSeed]
    ) -> list[Arrays]:
        """Start a memory of each object on a keyframe."""

    @abstractmethod
    def propagate_masks(
        self, working: WorkingFrame, memories: Sequence[Arrays]
    ) -> list[PropagationResult]:
        """Propagate each object from `working`'s previous frame, which may be a later one."""


class CopyPropagator(Propagator):
    def initialize_memory(
        self, working: WorkingFrame, seeds: Sequence[PropagationSeed]
    ) -> list[Arrays]:
        drawn = (seed.mask.draw(working.size_wh) for seed in seeds)
        return [{"logits": np.clip(logits, OUTSIDE, -OUTSIDE)} for logits in drawn]

    def propagate_masks(
        self, working: WorkingFrame, memories: Sequence[Arrays]
    ) -> list[PropagationResult]:
        return [
            PropagationResult(SoftMask(memory["logits"], WHOLE_FRAME), 1, memory)
            for memory in memories
        ]


class FlowPropagator(CopyPropagator):
    def propagate_masks(
        self, working: WorkingFrame, memories: Sequence[Arrays]
    ) -> list[PropagationResult]:
        warped = [{"logits": warp(memory["logits"], working.flow)} for memory in memories]
        return super().propagate_masks(working, warped)


class NetworkPropagator(Propagator):
    """In two steps, so that the costly one can be skipped for some objects."""

    def __init__(self, network: Aggregator) -> None:
        self._network = network

    @abstractmethod
    def forecast_motion(self, working: WorkingFrame, memories: Sequence[Arrays]) -> list[Arrays]:
        """Add `displacements` and `camera_displacements`, from the previous frame to this one."""

    @abstractmethod
    def advance_memories(self, working: WorkingFrame, memories: Sequence[Arrays]) -> list[Arrays]:
        """Forecast memories to new ones, with `logits` over `windows`, and their `quality`."""

    def propagate_masks(
        self, working: WorkingFrame, memories: Sequence[Arrays]
    ) -> list[PropagationResult]:
        advanced = self.advance_memories(working, self.forecast_motion(working, memories))
        return [PropagationResult.from_network(memory) for memory in advanced]


def inherit_motion(memory: Arrays, earlier: Arrays) -> Arrays:
    """A keyframe renews an object's appearance, but its velocity is still known."""
    return memory | {name: earlier[name] for name in earlier.keys() & {"dynamics"}}
