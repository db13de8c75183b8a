"""What a keyframe does to the tracklets: it continues some, ends some, and starts others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ovseg_cli.core.geometry import box_areas, resize, size_of, size_with_area
from ovseg_cli.core.masks import RasterMask, SoftMask
from ovseg_cli.core.settings import (
    LIKELY_PROBABILITY,
    MIN_APPEARANCE_SIMILARITY,
    MIN_PROBABILITY,
    SAME_OBJECT_IOU,
    START_PROBABILITY,
    SURE_PROBABILITY,
    UNOBSERVED_TIMEOUT,
    VERIFICATION_COUNT,
    Settings,
)
from ovseg_cli.detection.protocol import Detection, Detector
from ovseg_cli.models.masker import Masker
from ovseg_cli.tracking.appearance import compute_histogram
from ovseg_cli.tracking.association import (
    compute_match_affinity,
    find_nearest_detections,
    solve_assignment,
)
from ovseg_cli.tracking.deduplication import Deduplicator
from ovseg_cli.tracking.evidence import Evidence
from ovseg_cli.tracking.frame_predictor import FrameMaskPredictor
from ovseg_cli.tracking.observation import COMPARISON_AREA, Observation
from ovseg_cli.tracking.state import TrackerState
from ovseg_cli.tracking.tracklet import Tracklet
from ovseg_cli.video.frames import Frame

AGREED_IOU = 0.95  # with more, a second pass of the mask predictor has nothing to settle


@dataclass(frozen=True)
class KeyframeModels:
    detector: Detector
    masker: Masker


class KeyframeAssociator:
    """The state's active tracklets arrive with their masks propagated to `frame`."""

    def __init__(
        self, models: KeyframeModels, settings: Settings, state: TrackerState, frame: Frame
    ) -> None:
        self._detector, self._state, self._frame = models.detector, state, frame
        self._predictor = FrameMaskPredictor(frame.image, models.masker, settings.preset_config)
        self._max_objects = settings.max_objects
        self._size_wh = size_with_area(size_of(frame.image), COMPARISON_AREA, 2)
        self._image = resize(frame.image, self._size_wh)
        self._deduplicator = Deduplicator()
        self._kept: list[tuple[Tracklet, RasterMask]] = []
        # For each tracklet with a new mask: that mask's IoU with the propagated one, or 0.
        self.keyframe_ious: dict[int, float] = {}
        self.is_crowded = False  # `max_objects` left out a likely object

    def update_tracklets(self, detections: Sequence[Detection]) -> None:
        """The more probable of two that claim one object keeps it."""
        tracklets = self._state.active_tracklets
        observations = self._observe(detections, tracklets)
        matches = self._match(tracklets, observations)
        matched = {observation for observation, _ in matches.values()}
        for tracklet in tracklets:
            tracklet.record_propagation()
            if tracklet.id in matches:
                self._continue(tracklet, *matches[tracklet.id])
        # An unmatched tracklet's mask has had no support, so a fresh observation may displace it.
        queue: list[tuple[float, Tracklet | Observation]] = [
            (t.evidence.object_probability + t.is_user_initialized + (t.id in matches) / 2, t)
            for t in tracklets
        ]
        queue += [(o.detection.probability, o) for o in observations if o not in matched]
        for _, entry in sorted(queue, key=lambda pair: -pair[0]):
            if isinstance(entry, Observation):
                self._start_if_verified(entry)
            elif entry.id in matches or self._continue_unobserved(entry, bool(observations)):
                self._keep_if_distinct(entry)
            else:
                entry.end()
        self._separate_masks()

    def _observe(
        self, detections: Sequence[Detection], tracklets: Sequence[Tracklet]
    ) -> list[Observation]:
        detections = [found for found in detections if found.probability >= MIN_PROBABILITY]
        boxes = np.reshape([tracklet.mask.box() for tracklet in tracklets], (-1, 4))
        strong = [n for n, found in enumerate(detections) if found.probability >= START_PROBABILITY]
        rows = find_nearest_detections(detections, boxes).union(strong[: 2 * self._max_objects + 8])
        chosen, names = [detections[row] for row in sorted(rows)], self._detector.class_names
        candidates = self._predictor.predict_candidates([found.box for found in chosen])
        observations = (
            Observation.from_candidates(found, names[found.class_index], masks, self._image)
            for found, masks in zip(chosen, candidates, strict=True)
        )
        return [observation for observation in observations if observation.raster.area]

    def _match(
        self, tracklets: Sequence[Tracklet], observations: Sequence[Observation]
    ) -> dict[int, tuple[Observation, float]]:
        """Return each matched tracklet's observation and their IoU, by the tracklet's id."""
        ious, affinity = np.zeros((2, len(tracklets), len(observations)))
        for row, tracklet in enumerate(tracklets):
            raster = tracklet.mask.rasterize(self._size_wh)
            for column, observation in enumerate(observations):
                if iou := raster.compute_iou(observation.raster):
                    ious[row, column] = iou
                    affinity[row, column] = (1 + tracklet.is_likely) * compute_match_affinity(
                        iou,
                        tracklet.observations.appearance.compute_similarity(observation.histogram),
                        is_same_class=observation.label in tracklet.evidence.class_votes,
                        probability=observation.detection.probability,
                    )
        pairs = solve_assignment(affinity).items()
        return {tracklets[r].id: (observations[c], float(ious[r, c])) for r, c in pairs}

    def _continue(self, tracklet: Tracklet, observation: Observation, iou: float) -> None:
        detection = observation.detection
        needs_verification = tracklet.evidence.verification_count < VERIFICATION_COUNT
        needs_verification &= tracklet.evidence.object_probability < SURE_PROBABILITY
        verified = self._verify(detection) if needs_verification else None
        summary = observation.summarize(self._frame.seconds, verified, iou)
        tracklet.add_observation(summary, detection.embedding)
        scored = observation.candidates.select_best(tracklet.mask)
        if tracklet.is_likely and iou < AGREED_IOU:
            scored = self._predictor.refine_mask(detection.box, scored, tracklet.mask)
        tracklet.set_mask(scored)
        self.keyframe_ious[tracklet.id] = iou

    def _continue_unobserved(self, tracklet: Tracklet, is_encoded: bool) -> bool:
        """Return whether it goes on. `is_encoded`: the mask predictor has seen this frame."""
        if tracklet.is_user_initialized or tracklet.mask.is_empty:
            return not tracklet.mask.is_empty
        observations, raster = tracklet.observations, tracklet.mask.rasterize(self._size_wh)
        first, last = observations.first[0], observations.last[0]
        similarity = observations.appearance.compute_similarity(
            compute_histogram(self._image, raster)
        )
        is_overdue = self._frame.seconds - last > max(UNOBSERVED_TIMEOUT, last - first)
        if similarity < MIN_APPEARANCE_SIMILARITY or is_overdue or tracklet.faded_at is not None:
            return False
        # One that is mostly occluded could not have been detected.
        if box_areas(tracklet.mask.box()) > SAME_OBJECT_IOU * tracklet.observed_area:
            tracklet.add_evidence(Evidence(miss_count=1))
        if tracklet.is_likely and is_encoded:
            [candidates] = self._predictor.predict_candidates([tracklet.mask.box()])
            scored = candidates.select_best(tracklet.mask)
            if (iou := raster.compute_iou(scored.mask.rasterize(self._size_wh))) >= SAME_OBJECT_IOU:
                tracklet.set_mask(scored)
                self.keyframe_ious[tracklet.id] = iou
        return tracklet.evidence.object_probability >= START_PROBABILITY

    def _keep_if_distinct(self, tracklet: Tracklet) -> None:
        raster, evidence = tracklet.mask.rasterize(self._size_wh), tracklet.evidence
        is_established = tracklet.is_likely and evidence.hit_count > VERIFICATION_COUNT
        is_distinct = tracklet.is_user_initialized or self._deduplicator.is_distinct(
            raster, evidence.label, is_established=is_established
        )
        if is_distinct and self._has_capacity(evidence.object_probability):
            self._keep(tracklet, raster)
        else:
            tracklet.end()

    def _start_if_verified(self, observation: Observation) -> None:
        detection, state = observation.detection, self._state
        if (
            detection.probability >= START_PROBABILITY
            and self._deduplicator.is_distinct(observation.raster, observation.label)
            and self._has_capacity(detection.probability)
            and (verified := self._verify(detection)) >= START_PROBABILITY
        ):
            summary = observation.summarize(self._frame.seconds, verified)
            tracklet = state.start_tracklet(observation.best.mask, detection.embedding, summary)
            tracklet.set_mask(observation.best)
            self.keyframe_ious[tracklet.id] = 0
            self._keep(tracklet, observation.raster)

    def _verify(self, detection: Detection) -> float:
        if detection.probability >= SURE_PROBABILITY:
            return detection.probability
        return self._detector.verify(self._frame.image, detection)

    def _has_capacity(self, probability: float) -> bool:
        is_full = len(self._kept) >= self._max_objects
        self.is_crowded |= is_full and probability >= LIKELY_PROBABILITY
        return not is_full

    def _keep(self, tracklet: Tracklet, raster: RasterMask) -> None:
        self._deduplicator.add_mask(raster, tracklet.evidence.label)
        self._kept.append((tracklet, raster))

    def _separate_masks(self) -> None:
        """The smaller object goes in front: a motorcycle's mask often takes in its rider."""
        ordered = sorted(
            self._kept, key=lambda pair: (not pair[0].is_user_initialized, pair[1].area)
        )
        for index, (behind, raster) in enumerate(ordered):
            if behind.is_user_initialized or behind.id not in self.keyframe_ious:
                continue
            for front, front_raster in ordered[:index]:
                is_sure = front.evidence.object_probability >= SURE_PROBABILITY
                if is_sure and raster.count_shared(front_raster):
                    mask = behind.mask
                    cover = front.mask.resampled(mask.window, np.array(mask.logits.shape[::-1]))
                    behind.mask = SoftMask(np.minimum(mask.logits, -cover), mask.window)
