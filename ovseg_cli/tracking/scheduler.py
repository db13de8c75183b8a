"""When to run the slow path. It looks at no later frame and at no clock."""

from collections.abc import Sequence
from dataclasses import dataclass

from ovseg_cli.core.settings import NOVELTY_FRACTION, Settings
from ovseg_cli.tracking.propagation import PropagationResult
from ovseg_cli.tracking.tracklet import Tracklet


def compute_uncertainty(
    tracklets: Sequence[Tracklet], results: Sequence[PropagationResult]
) -> float:
    """From 0 to 1, weighted to large, likely objects: a keyframe cannot correct a speck either."""
    total = weight_sum = 0.0
    for tracklet, result in zip(tracklets, results, strict=True):
        uncertainty = 1 - result.propagation_iou
        if result.visibility is not None:  # a mask on nothing, or none on something in view
            uncertainty = max(uncertainty, abs(result.visibility - (not result.mask.is_empty)))
        weight = tracklet.evidence.object_probability * tracklet.observed_area**0.5
        total, weight_sum = total + weight * uncertainty, weight_sum + weight
    return total / weight_sum if weight_sum else 0.0


@dataclass
class Scheduler:
    keyframe_seconds: float | None = None
    seconds: float = 0.0  # of the last frame
    frame_count: int = 0  # since the keyframe
    uncertainty: float = 0.0  # integrated since the keyframe
    baseline_novelty: float = 0.0  # what the keyframe left unexplained
    novel_since: float | None = None

    def update_schedule(
        self,
        settings: Settings,
        seconds: float,
        *,
        is_cut: bool,
        uncertainty: float,
        novelty: float,
    ) -> bool:
        """Return whether the frame at `seconds` is a keyframe."""
        self.uncertainty += (seconds - self.seconds) * uncertainty
        self.seconds, self.frame_count = seconds, self.frame_count + 1
        if novelty < NOVELTY_FRACTION + 2 * self.baseline_novelty:
            self.novel_since = None
        elif self.novel_since is None:
            self.novel_since = seconds
        if self.keyframe_seconds is not None and not self._is_due(settings, is_cut):
            return False
        self.keyframe_seconds, self.frame_count = seconds, 0
        self.uncertainty, self.novel_since = 0.0, None
        return True

    @property
    def elapsed(self) -> float:
        return self.seconds - (self.keyframe_seconds or 0)

    def _is_due(self, settings: Settings, is_cut: bool) -> bool:
        if settings.keyframe_interval:
            return self.frame_count >= settings.keyframe_interval
        config = settings.preset_config
        novel_for = 0 if self.novel_since is None else self.seconds - self.novel_since
        is_uncertain = self.uncertainty >= config.uncertainty_threshold
        interval = config.shortest_interval if is_uncertain else config.longest_interval
        return is_cut or novel_for >= config.novelty_interval or self.elapsed >= interval
