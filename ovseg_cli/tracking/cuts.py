"""Telling a scene cut from fast motion, and a return to an earlier scene from a new one."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from ovseg_cli.core.flow import warp
from ovseg_cli.core.settings import CUT_MISMATCH, SAME_SCENE_SIMILARITY
from ovseg_cli.tracking.appearance import compute_histogram
from ovseg_cli.tracking.working_frame import WorkingFrame

MIN_GRAY_CHANGE = 12  # so that the noise in a dark, static image is no cut
FLASH_GRAY_CHANGE = 80  # of the whole image
MAX_SCENES = 16
_NOISE_POWER = 8


def is_cut(frame: WorkingFrame) -> bool:
    """Whether flow fails to explain this frame's detail from the last frame's.

    On 115 training clips, frames three apart had a mismatch under 0.36 in 99.7% of pairs, and
    frames of different clips never under 0.55.
    """
    current = frame.thumbnail.astype(np.float32)
    expected = warp(frame.previous_thumbnail.astype(np.float32), frame.flow)
    if np.abs(current - expected).mean() < MIN_GRAY_CHANGE:
        return False
    if abs(current.mean() - expected.mean()) > FLASH_GRAY_CHANGE:
        return True
    new, old = (image - cv2.blur(image, (9, 9)) for image in (current, expected))
    # As a correlation, so that a change of exposure or a switch to infrared is no cut.
    new_power, old_power = (np.square(image).mean() + _NOISE_POWER / 2 for image in (new, old))
    correlation = ((new * old).mean() + _NOISE_POWER / 2) / np.sqrt(new_power * old_power)
    return bool(1 - correlation > CUT_MISMATCH)


@dataclass
class SceneRegistry:
    """Tracklets are linked across a cut only within a scene, as after a flash or a cutaway."""

    current: int = 0
    previous: int | None = None
    scene_count: int = 1
    histograms: dict[int, np.ndarray] = field(default_factory=dict)  # as each was last seen

    def register_cut(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Return whether the shot that has ended only interrupted another scene."""
        interrupted, self.previous = self.previous, self.current
        self.histograms.pop(self.current, None)
        self.histograms[self.current] = compute_histogram(before)
        self.histograms = dict(list(self.histograms.items())[-MAX_SCENES:])
        histogram = compute_histogram(after)
        similarity, self.current = max(
            (known @ histogram, n) for n, known in self.histograms.items()
        )
        if similarity < SAME_SCENE_SIMILARITY:
            self.current, self.scene_count = self.scene_count, self.scene_count + 1
        return self.current == interrupted != self.previous
