"""What the keyframes have shown of a tracklet or a track, and the probability that it is real."""

from collections import Counter
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from ovseg_cli.core.probability import logit, sigmoid
from ovseg_cli.core.results import TrackSummary
from ovseg_cli.core.settings import MIN_PROBABILITY
from ovseg_cli.models.classifier import load_classifier

TYPICAL_IOU = 0.8


@dataclass(frozen=True)
class Evidence:
    """Every field is a sum, so that the evidence of linked tracklets adds up."""

    class_votes: dict[str, float] = field(default_factory=dict)  # of probabilities
    runner_up_votes: dict[str, float] = field(default_factory=dict)  # of fractions of the match
    hit_count: int = 0
    miss_count: int = 0  # keyframes on which it was in view, but not detected
    detection_logit_sum: float = 0
    predicted_iou_sum: float = 0  # the mask predictor's
    box_fit_sum: float = 0  # IoU of the detector's box with the mask's
    log_area_sum: float = 0  # of the mask, as a fraction of the frame
    verification_count: int = 0
    verification_logit_sum: float = 0
    keyframe_iou_count: int = 0
    keyframe_iou_sum: float = 0  # of the propagated mask with the next observed one
    propagation_count: int = 0
    propagation_iou_sum: float = 0  # as the aggregator predicts it
    user_count: int = 0  # masks that the caller gave

    def __add__(self, other: Evidence) -> Evidence:
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        sums: list[Any] = [_add_votes(a, b) if isinstance(a, dict) else a + b for a, b in pairs]
        return Evidence(*sums)

    @cached_property
    def label(self) -> str:
        return max(sorted(self.class_votes), key=self.class_votes.__getitem__)

    @cached_property
    def runner_up(self) -> tuple[str, float] | None:
        votes = {name: vote for name, vote in self.runner_up_votes.items() if name != self.label}
        if not votes:
            return None
        name = max(sorted(votes), key=votes.__getitem__)
        return name, votes[name] / self.hit_count

    @cached_property
    def object_probability(self) -> float:
        """That it is on a distinct object of its class."""
        return 1.0 if self.user_count else _predict("object", self.compute_object_features())

    @cached_property
    def probability(self) -> float:
        """That it is real: on such an object, with an IoU of a half or more over the clip."""
        if self.user_count:
            return 1.0
        return self.object_probability * _predict("mask", self.compute_mask_features())

    def summarize(self, track_id: int) -> TrackSummary:
        return TrackSummary(track_id, self.label, self.probability, self.runner_up)

    def compute_object_features(self) -> dict[str, float]:
        """A miss counts as the weakest possible detection."""
        hits = self.hit_count
        logit_sum = self.detection_logit_sum + self.miss_count * float(logit(MIN_PROBABILITY))
        return {
            "detection_logit": logit_sum / (hits + self.miss_count),
            "verification_logit": self.verification_logit_sum / self.verification_count,
            "single_hit": 1 / hits,
            "predicted_iou": self.predicted_iou_sum / hits,
            "log_area": self.log_area_sum / hits,
        }

    def compute_mask_features(self) -> dict[str, float]:
        """The means start from one typical value, so that a single keyframe has them too."""
        hits, frames = self.hit_count, self.propagation_count
        propagation_iou = (self.propagation_iou_sum + TYPICAL_IOU) / (frames + 1)
        return {
            "predicted_iou": self.predicted_iou_sum / hits * propagation_iou,
            "keyframe_iou": (self.keyframe_iou_sum + TYPICAL_IOU) / (self.keyframe_iou_count + 1),
            "box_fit": self.box_fit_sum / hits,
            "log_area": self.log_area_sum / hits,
        }


def _predict(name: str, features: dict[str, float]) -> float:
    return float(sigmoid(load_classifier(name).predict_logits(features))[0])


def _add_votes(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
    total = Counter(first)
    total.update(second)
    return dict(total)
