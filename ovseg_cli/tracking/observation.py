"""A keyframe's detection with its mask."""

from dataclasses import dataclass

import numpy as np

from ovseg_cli.core.geometry import box_ious, size_of
from ovseg_cli.core.masks import RasterMask, SoftMask
from ovseg_cli.core.probability import logit
from ovseg_cli.detection.protocol import Detection
from ovseg_cli.tracking.appearance import Appearance, compute_histogram
from ovseg_cli.tracking.evidence import Evidence
from ovseg_cli.tracking.mask_selection import RankedMaskCandidates, ScoredMask
from ovseg_cli.tracking.summary import Observations

COMPARISON_AREA = 768 * 448  # masks are compared, and colors counted, at this size
MAX_RUNNER_UP_FRACTION = 3  # so that one wild keyframe does not decide


@dataclass(frozen=True, eq=False)
class Observation:
    detection: Detection
    label: str
    candidates: RankedMaskCandidates
    best: ScoredMask
    raster: RasterMask
    histogram: np.ndarray

    @classmethod
    def from_candidates(
        cls, detection: Detection, label: str, candidates: RankedMaskCandidates, image: np.ndarray
    ) -> Observation:
        best = candidates.select_best()
        raster = best.mask.rasterize(size_of(image))
        return cls(detection, label, candidates, best, raster, compute_histogram(image, raster))

    def summarize(
        self, seconds: float, verified_probability: float | None, keyframe_iou: float | None = None
    ) -> Observations:
        detection, name_and_fraction = self.detection, self.detection.runner_up
        evidence = Evidence(
            class_votes={self.label: detection.probability},
            runner_up_votes={
                name_and_fraction[0]: min(name_and_fraction[1], MAX_RUNNER_UP_FRACTION)
            }
            if name_and_fraction
            else {},
            hit_count=1,
            detection_logit_sum=float(logit(detection.probability)),
            predicted_iou_sum=self.best.predicted_iou,
            box_fit_sum=float(box_ious(self.best.mask.box()[None], detection.box[None])[0, 0]),
            log_area_sum=float(np.log(self.raster.area / COMPARISON_AREA)),
            verification_count=int(verified_probability is not None),
            verification_logit_sum=0
            if verified_probability is None
            else float(logit(verified_probability)),
            keyframe_iou_count=int(keyframe_iou is not None),
            keyframe_iou_sum=keyframe_iou or 0,
        )
        return _summarize(seconds, self.best.mask, self.histogram, self.raster.area, evidence)


def summarize_user_mask(
    seconds: float, label: str, mask: SoftMask, image: np.ndarray
) -> Observations:
    raster, evidence = mask.rasterize(size_of(image)), Evidence({label: np.inf}, user_count=1)
    return _summarize(seconds, mask, compute_histogram(image, raster), raster.area, evidence)


def _summarize(
    seconds: float, mask: SoftMask, histogram: np.ndarray, area: int, evidence: Evidence
) -> Observations:
    position = np.hstack([seconds, mask.box()])
    return Observations(position, position, Appearance.from_histogram(histogram, area), evidence)
