"""An object that is being propagated. It ends as soon as its identity is uncertain."""

from dataclasses import dataclass, field, replace

import numpy as np

from ovseg_cli.core.geometry import box_areas
from ovseg_cli.core.masks import SoftMask
from ovseg_cli.core.settings import FADED_AREA_FRACTION, INVISIBLE_TIMEOUT, LIKELY_PROBABILITY
from ovseg_cli.models.aggregator import Arrays
from ovseg_cli.tracking.evidence import Evidence
from ovseg_cli.tracking.mask_selection import ScoredMask
from ovseg_cli.tracking.propagation import PropagationResult
from ovseg_cli.tracking.summary import Observations


@dataclass
class Tracklet:
    id: int
    scene: int
    mask: SoftMask
    embedding: np.ndarray  # the detector's, smoothed; zero until the detector has seen it
    observations: Observations
    is_active: bool = True  # an ended one is kept until its buffered frames are final
    propagated_at: float = 0.0  # the latest time
    propagation_count: int = 0  # not yet in its evidence
    propagation_iou_sum: float = 0.0
    predicted_iou: float = 1.0  # the mask predictor's, on the last keyframe
    faded_at: float | None = None  # since when its mask has all but vanished
    memory: Arrays = field(default_factory=dict)  # the propagator's

    @property
    def evidence(self) -> Evidence:
        return self.observations.evidence

    @property
    def is_user_initialized(self) -> bool:
        """If so, it goes on without the detector's support."""
        return bool(self.evidence.user_count)

    @property
    def is_likely(self) -> bool:
        return self.evidence.object_probability >= LIKELY_PROBABILITY

    @property
    def observed_area(self) -> float:
        """Of its box at its last observation."""
        return float(box_areas(self.observations.last[1:]))

    def set_mask(self, scored: ScoredMask) -> None:
        self.mask, self.predicted_iou, self.faded_at = scored.mask, scored.predicted_iou, None

    def add_observation(self, observations: Observations, embedding: np.ndarray) -> None:
        self.observations += observations
        total = self.embedding + embedding
        self.embedding = total / np.float32(max(np.linalg.norm(total), 1e-6))

    def add_evidence(self, evidence: Evidence) -> None:
        self.observations = replace(self.observations, evidence=self.evidence + evidence)

    def add_propagation(self, result: PropagationResult, seconds: float) -> None:
        self.mask, self.memory, self.propagated_at = result.mask, result.memory, seconds
        if not result.mask.is_empty:
            self.propagation_count += 1
            self.propagation_iou_sum += result.propagation_iou
        self._end_if_faded(seconds)

    def record_propagation(self) -> None:
        """Only now and then, since new evidence costs a run of the classifiers."""
        count, total = self.propagation_count, self.propagation_iou_sum
        self.add_evidence(Evidence(propagation_count=count, propagation_iou_sum=total))
        self.propagation_count, self.propagation_iou_sum = 0, 0.0

    def _end_if_faded(self, seconds: float) -> None:
        """What grows from a sliver may be anything. The linker rejoins it if it comes back."""
        if box_areas(self.mask.box()) >= FADED_AREA_FRACTION * self.observed_area:
            self.faded_at = None
        elif self.faded_at is None:
            self.faded_at = seconds
        elif seconds - self.faded_at > INVISIBLE_TIMEOUT and not self.is_user_initialized:
            self.end()

    def end(self) -> None:
        self.record_propagation()
        self.is_active, self.memory = False, {}
        self.mask = SoftMask.from_binary(np.zeros((1, 1), bool))
