"""Tracking one segmented object through frames, in either direction, without the detector."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ovseg_cli.core.geometry import size_of
from ovseg_cli.core.mask_algebra import (
    MIN_REMAINING_FRACTION,
    compute_mask_iou,
    count_shared_pixels,
    decode_soft_mask,
    encode_soft_mask,
    subtract_masks,
)
from ovseg_cli.core.masks import SoftMask
from ovseg_cli.core.results import FrameMask
from ovseg_cli.core.settings import INVISIBLE_TIMEOUT, MIN_MATCH_SIMILARITY, MIN_PREDICTED_IOU
from ovseg_cli.detection.protocol import EMBEDDING_SIZE
from ovseg_cli.models.aggregator import Arrays
from ovseg_cli.models.masker import Prompt
from ovseg_cli.tracking.appearance import compute_histogram
from ovseg_cli.tracking.cuts import is_cut
from ovseg_cli.tracking.prompting import PromptDecoder
from ovseg_cli.tracking.propagation import (
    PropagationResult,
    PropagationSeed,
    Propagator,
    inherit_motion,
)
from ovseg_cli.tracking.working_frame import WorkingFrame
from ovseg_cli.video.frames import Frame

REFINE_INTERVAL = 0.5  # seconds
REFINE_IOU = 0.75  # with less, the mask predictor has taken it for something else
LOST_TIMEOUT = 2.0  # seconds out of view, after which tracking ends
# After it was out of view, its colors must match better, if it has enough pixels to tell.
RETURN_AREAS, MIN_RETURN_SIMILARITIES = (500, 3000), (MIN_MATCH_SIMILARITY, 0.85)
MAX_NEIGHBOURS = 4
MAX_COVER_GROWTH = 2
NEIGHBOUR_MARGIN = 0.25  # around the object's box, as a fraction of its size
# Of a propagated mask, after the neighbours have kept their pixels. With less than the first it
# has moved to a neighbour; with less than the second its memory is reset to what remains.
MIN_OWN_FRACTION, RESET_OWN_FRACTION = 0.5, 0.85
_NO_EMBEDDING = np.zeros(EMBEDDING_SIZE, np.float32)


@dataclass(frozen=True)
class ShotFrame:
    frame: Frame
    working: WorkingFrame
    is_keyframe: bool


def iter_shot_frames(frames: Iterable[Frame]) -> Iterator[ShotFrame]:
    """Yield `frames`, which may run backward, up to the first cut."""
    thumbnail, previous_period = None, None
    for frame in frames:
        working = WorkingFrame.from_image(frame.image, thumbnail)
        if thumbnail is not None and is_cut(working):
            return
        period = frame.seconds // REFINE_INTERVAL
        yield ShotFrame(frame, working, period != previous_period)
        thumbnail, previous_period = working.thumbnail, period


class SingleObjectTracker:
    """Propagates an object together with its nearest neighbours, whose masks are known."""

    def __init__(
        self,
        propagator: Propagator,
        decoder: PromptDecoder,
        start: ShotFrame,
        mask: FrameMask,
        neighbours: Sequence[FrameMask] = (),
        covered_fractions: Mapping[int, float] | None = None,
    ) -> None:
        """`covered_fractions` are the parts of neighbours' stored masks that are this object."""
        self._propagator, self._decoder = propagator, decoder
        self._covered_fractions = covered_fractions or {}
        self._size_wh, self._visible_at = size_of(start.frame.image), start.frame.seconds
        self._neighbour_memories: dict[int, Arrays] = {}
        self._invisible_seconds = 0.0
        self._memory: Arrays = self._initialize_memories(start, [mask])[0]
        self._reset_appearance(start, mask)
        self._update_neighbours(start, mask, neighbours)

    @property
    def is_lost(self) -> bool:
        return self._invisible_seconds > LOST_TIMEOUT

    def track_mask(self, shot: ShotFrame, neighbours: Sequence[FrameMask] = ()) -> FrameMask | None:
        """Return the object's mask on the next frame, or None if it is out of view."""
        memories = [self._memory, *self._neighbour_memories.values()]
        result, *others = self._propagator.propagate_masks(shot.working, memories)
        propagated = dict(zip(self._neighbour_memories, others, strict=True))
        self._memory = result.memory
        self._neighbour_memories = {key: other.memory for key, other in propagated.items()}
        whole = encode_soft_mask(result.mask, self._size_wh, self._quality * result.propagation_iou)
        occupied = self._find_occupied_masks(neighbours, propagated, result.mask, whole)
        mask = whole and subtract_masks(whole, occupied, self._size_wh)
        if (
            not whole
            or not mask
            or mask.area < MIN_OWN_FRACTION * whole.area
            or not self._is_visible(shot, result, whole.area)
        ):
            self._invisible_seconds = abs(shot.frame.seconds - self._visible_at)
            return None
        self._visible_at, self._invisible_seconds = shot.frame.seconds, 0.0
        if shot.is_keyframe and (refined := self._refine_mask(shot, mask, occupied)):
            self._reset_memory(shot, mask := refined)
            self._reset_appearance(shot, mask)
        elif mask.area < RESET_OWN_FRACTION * whole.area:
            self._reset_memory(shot, mask)
        self._update_neighbours(shot, mask, neighbours)
        return mask

    def _find_occupied_masks(
        self,
        neighbours: Sequence[FrameMask],
        propagated: dict[int, PropagationResult],
        own_mask: SoftMask,
        encoded_mask: FrameMask | None,
    ) -> list[FrameMask]:
        """A covered track keeps only the pixels that its own propagated mask wins.

        It keeps all of them where the object overlaps it far more than on the drawn frame.
        """
        occupied = [
            mask
            for mask in neighbours
            if (fraction := self._covered_fractions.get(mask.track_id)) is None
            or (
                encoded_mask
                and count_shared_pixels(mask, encoded_mask)
                > MAX_COVER_GROWTH * fraction * mask.area
            )
        ]
        for track in propagated.keys() & self._covered_fractions.keys():
            other = propagated[track].mask
            own_logits = own_mask.resampled(other.window, np.array(other.logits.shape[::-1]))
            margin = SoftMask(other.logits - np.maximum(own_logits, 0), other.window)
            occupied += filter(None, [encode_soft_mask(margin, self._size_wh)])
        return occupied

    def _is_visible(self, shot: ShotFrame, result: PropagationResult, area: int) -> bool:
        min_similarity = MIN_MATCH_SIMILARITY
        if self._invisible_seconds > INVISIBLE_TIMEOUT:
            min_similarity = float(np.interp(area, RETURN_AREAS, MIN_RETURN_SIMILARITIES))
        similarity = self._histogram @ _compute_histogram(shot, result.mask)
        return similarity > min_similarity and result.propagation_iou > MIN_PREDICTED_IOU

    def _refine_mask(
        self, shot: ShotFrame, mask: FrameMask, occupied: Sequence[FrameMask]
    ) -> FrameMask | None:
        prior = decode_soft_mask(mask, self._size_wh)
        scored = self._decoder.predict_mask(shot.frame.image, Prompt(prior.box(), prior=prior))
        refined = encode_soft_mask(scored.mask, self._size_wh, scored.predicted_iou)
        refined = refined and subtract_masks(refined, occupied, self._size_wh)
        return refined if refined and compute_mask_iou(refined, mask) > REFINE_IOU else None

    def _reset_memory(self, shot: ShotFrame, mask: FrameMask) -> None:
        self._memory = inherit_motion(self._initialize_memories(shot, [mask])[0], self._memory)

    def _reset_appearance(self, shot: ShotFrame, mask: FrameMask) -> None:
        self._histogram = _compute_histogram(shot, decode_soft_mask(mask, self._size_wh))
        self._quality = mask.quality

    def _update_neighbours(
        self, shot: ShotFrame, mask: FrameMask, neighbours: Sequence[FrameMask]
    ) -> None:
        """Start a memory of each neighbour that has come near, and of all on a keyframe."""
        memories, seeds = {}, []
        for neighbour in _select_nearest(mask, neighbours):
            if neighbour.track_id in self._neighbour_memories and not shot.is_keyframe:
                memories[neighbour.track_id] = self._neighbour_memories[neighbour.track_id]
            elif rest := subtract_masks(neighbour, [mask], self._size_wh):
                seeds += [rest] if rest.area > MIN_REMAINING_FRACTION * neighbour.area else []
        tracks = (seed.track_id for seed in seeds)
        started = dict(zip(tracks, self._initialize_memories(shot, seeds), strict=True))
        self._neighbour_memories = memories | started

    def _initialize_memories(self, shot: ShotFrame, masks: Sequence[FrameMask]) -> list[Arrays]:
        soft_masks = (decode_soft_mask(mask, self._size_wh) for mask in masks)
        seeds = [PropagationSeed(mask, _NO_EMBEDDING, _NO_EMBEDDING) for mask in soft_masks]
        return self._propagator.initialize_memory(shot.working, seeds) if seeds else []


def _compute_histogram(shot: ShotFrame, mask: SoftMask) -> np.ndarray:
    """At the frame's own size, since a small object may have no pixel at the working size."""
    return compute_histogram(shot.frame.image, mask.rasterize(size_of(shot.frame.image)))


def _select_nearest(mask: FrameMask, neighbours: Sequence[FrameMask]) -> list[FrameMask]:
    """Return those whose boxes overlap most of the surroundings of `mask`."""
    boxes = np.array([other.box for other in neighbours]).reshape(-1, 4)
    origin, size = np.reshape(mask.box, (2, 2))
    starts = np.maximum(boxes[:, :2], origin - NEIGHBOUR_MARGIN * size)
    ends = np.minimum(boxes[:, :2] + boxes[:, 2:], origin + (1 + NEIGHBOUR_MARGIN) * size)
    overlaps = (ends - starts).clip(0).prod(1)
    nearest = np.argsort(-overlaps, kind="stable")[:MAX_NEIGHBOURS]
    return [neighbours[index] for index in nearest if overlaps[index]]
