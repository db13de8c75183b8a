"""The user's settings, the presets, and the engine's tuned constants. Durations are in seconds.

Light to import, for `--help`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

DEFAULT_THRESHOLD = 0.3  # under a half, since a false track costs less to drop than a miss to draw
DEFAULT_MAX_OBJECTS, MAX_OBJECTS_LIMIT = 250, 5000  # at a time
MAX_PROPAGATION_FRAMES = 150  # each way from a correction

# Detection.
NEAR_SYNONYM_COSINE = 0.5, 0.06  # a background name this near a prompt, and this near the nearest
SMALL_OBJECT_SIZE = 0.08  # of an image's long side; smaller objects call for a tile
COLOR_FRACTIONS = 0.15, 0.35  # of an object in its prompt's color: from rejection to acceptance
MIN_PROBABILITY = 0.03  # to continue a tracklet
START_PROBABILITY = 0.2  # to start one, before and after verification
LIKELY_PROBABILITY = 0.4  # to be refined, and propagated backward
SURE_PROBABILITY = 0.8  # needs no verification
VERIFICATION_COUNT = 2  # for each tracklet, at most

# Overlap.
SAME_OBJECT_IOU = 0.6  # two boxes or masks are of one object
CONTAINED_FRACTION = 0.7  # one mask lies within another
MIN_MATCH_IOU = 0.25  # a detection may continue a tracklet
MIN_MATCH_SIMILARITY = 0.55  # of their colors, unless they overlap as one object

# A tracklet that the detector misses.
MIN_APPEARANCE_SIMILARITY = 0.7
UNOBSERVED_TIMEOUT = 2.0  # longer if it has been observed for longer
FADED_AREA_FRACTION = 0.15  # of its last observed box
INVISIBLE_TIMEOUT = 0.13
MIN_PREDICTED_IOU = 0.45  # below this a mask is most likely on the background

# Propagation. A crop's side is this times the square root of its window's, in working pixels.
CROP_SCALE = 12.0

# Scheduling and scenes.
BUFFER_SECONDS = 2.7
NOVELTY_FRACTION = 0.004  # of the frame, moving outside every tracklet
CUT_MISMATCH = 0.5  # of the detail's power, unexplained by optical flow
SAME_SCENE_SIMILARITY = 0.9
MAX_LINK_GAP = 12.0


class Propagation(StrEnum):
    AGGREGATOR = "aggregator"
    KERNELS = "kernels"
    FLOW = "flow"
    COPY = "copy"


class Interpolation(StrEnum):
    CAUSAL = "causal"
    NEAREST = "nearest"
    LINEAR = "linear"


class Preset(StrEnum):
    FAST = "fast"
    BALANCED = "balanced"
    BEST = "best"


@dataclass(frozen=True, kw_only=True)
class PresetConfig:
    shortest_interval: float  # between keyframes, except at a cut or for novelty
    longest_interval: float
    novelty_interval: float  # for which unexplained motion must last
    uncertainty_threshold: float  # of uncertainty integrated over time
    min_final_keyframe_gap: float  # a scene's last frame is a keyframe unless one is nearer
    frame_interval: float  # the least between frames that the aggregator sees
    max_iou_loss: float  # that an object may lose on a frame that skips the aggregator
    working_area: int  # of the aggregator's input, in pixels
    masker_sides: tuple[int, int]  # of the mask predictor's input, the longer first
    masker_encoder: str = "masker_encoder"  # the name of its graph
    max_mask_crops: int  # for small objects, on a keyframe
    max_tiles: int  # for the detector, on a keyframe
    tile_object_count: float  # the expected number of small objects that calls for a tile
    interpolation: Interpolation = Interpolation.LINEAR
    backward_only_on_drift: bool = True
    backward_stride: int = 1


PRESETS = {
    Preset.FAST: PresetConfig(
        shortest_interval=1.3,
        longest_interval=2.5,
        novelty_interval=0.5,
        uncertainty_threshold=0.5,
        min_final_keyframe_gap=2.0,
        frame_interval=0.095,
        max_iou_loss=0.08,
        working_area=352 * 192,
        masker_sides=(576, 384),
        masker_encoder="masker_light_encoder",
        max_mask_crops=0,
        max_tiles=1,
        tile_object_count=5,
        interpolation=Interpolation.CAUSAL,
    ),
    Preset.BALANCED: PresetConfig(
        shortest_interval=0.49,
        longest_interval=0.9,
        novelty_interval=0.2,
        uncertainty_threshold=0.125,
        min_final_keyframe_gap=0.24,
        frame_interval=0.03,
        max_iou_loss=0.03,
        working_area=384 * 224,
        masker_sides=(672, 448),
        max_mask_crops=2,
        max_tiles=3,
        tile_object_count=1.5,
        backward_stride=2,
    ),
    Preset.BEST: PresetConfig(
        shortest_interval=0.4,
        longest_interval=0.4,
        novelty_interval=0.15,
        uncertainty_threshold=0.0,
        min_final_keyframe_gap=0.12,
        frame_interval=0.015,
        max_iou_loss=0.0,
        working_area=576 * 320,
        masker_sides=(896, 896),
        max_mask_crops=4,
        max_tiles=6,
        tile_object_count=0.3,
        backward_only_on_drift=False,
    ),
}


@dataclass(frozen=True)
class Settings:
    keyframe_interval: int | None = None  # in frames; None lets the scheduler choose
    propagation: Propagation = Propagation.AGGREGATOR
    interpolation: Interpolation | None = None  # None takes the preset's
    preset: Preset = Preset.BALANCED
    causal: bool = False
    threshold: float | None = None  # the least probability of a track; None is the default
    max_objects: int = DEFAULT_MAX_OBJECTS
    min_area: int = 0  # in pixels
    # Masks are cropped to it. In pixels: a box (x, y, width, height) or a polygon (x1, y1, x2...).
    region: tuple[int, ...] | None = None

    @property
    def preset_config(self) -> PresetConfig:
        return PRESETS[self.preset]


@dataclass(frozen=True)
class RenderOptions:
    threshold: float = DEFAULT_THRESHOLD
    class_thresholds: Mapping[str, float] = field(default_factory=dict)
    min_area: int = 0
    max_objects: int = DEFAULT_MAX_OBJECTS
    region: tuple[int, ...] | None = None

    def accepts(self, label: str, probability: float) -> bool:
        return probability >= self.class_thresholds.get(label, self.threshold)
