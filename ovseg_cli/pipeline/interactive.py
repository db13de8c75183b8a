"""Fixing or adding a track from a person's prompt on one frame."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.results import EditResult, FrameMask, FrameSpan
from ovseg_cli.core.settings import MAX_PROPAGATION_FRAMES
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.drawn_propagation import (
    DrawnMaskPropagation,
    ProgressCallback,
    PropagationScope,
)
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.pipeline.user_prompt import (
    UserPrompt,
    exclude_other_objects,
    segment_object,
    trim_mask,
)
from ovseg_cli.store.covering import CoveredTrack, find_covered_tracks
from ovseg_cli.store.edits import StoreEditor
from ovseg_cli.store.footage import Footage
from ovseg_cli.store.review_state import read_review_state
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.tracking.prompting import PromptDecoder
from ovseg_cli.tracking.propagation import Propagator

__all__ = ["FrameChoice", "InteractiveSegmenter", "MaskPreview", "UserPrompt"]

FrameChoice = Literal["auto", "all"] | FrameSpan


@dataclass(frozen=True)
class MaskPreview:
    mask: FrameMask
    covered: list[CoveredTrack]


class InteractiveSegmenter:
    """Loads each model when it is first needed. It is not thread-safe."""

    def __init__(self, models: ModelFolder, aggregator: Path | None = None) -> None:
        # Its detector is never loaded.
        self._segmenter = Segmenter("object", models=models, aggregator=aggregator)

    def prepare_frame(self, store: TrackStore, footage: Footage, frame: int) -> None:
        """Load the mask predictor and encode `frame`, so that the first prompt on it is quick."""
        self.decoder.encode_image(footage.frame(store, frame).image)

    def preview(
        self,
        store: TrackStore,
        footage: Footage,
        track: int | None,
        frame: int,
        prompt: UserPrompt,
        take_from: Collection[int] = (),
    ) -> MaskPreview:
        """Return the mask that `apply` would draw on `frame`. `track` is None for a new track."""
        mask = self._create_mask(store, footage, track, frame, prompt, take_from)
        covered = find_covered_tracks(store, read_review_state(store), track, frame, mask)
        return MaskPreview(mask, covered)

    def apply(
        self,
        editor: StoreEditor,
        footage: Footage,
        target: int | str,
        frame: int,
        prompt: UserPrompt,
        frames: FrameChoice = "auto",
        reach: int = MAX_PROPAGATION_FRAMES,
        take_from: Collection[int] = (),
        on_progress: ProgressCallback | None = None,
    ) -> EditResult:
        """Draw the prompted mask and save it with `save_masks`."""
        track = None if isinstance(target, str) else editor.get_track(target).id
        drawn = {frame: self._create_mask(editor.store, footage, track, frame, prompt, take_from)}
        return self.save_masks(
            editor, footage, target, drawn, frames, reach, take_from, on_progress
        )

    def save_masks(
        self,
        editor: StoreEditor,
        footage: Footage,
        target: int | str,
        drawn: Mapping[int, FrameMask],
        frames: FrameChoice = "auto",
        reach: int = MAX_PROPAGATION_FRAMES,
        take_from: Collection[int] = (),
        on_progress: ProgressCallback | None = None,
    ) -> EditResult:
        """Propagate the `drawn` masks, by frame, and save the result as one edit.

        `target` is the track to fix, or the class of a new one. `reach` limits only
        `frames="auto"`. Nothing is saved if `on_progress` raises.
        """
        store, track = editor.store, None if isinstance(target, str) else target
        editor.check_drawing(target, drawn, take_from)
        scope = _make_scope(store.indices, drawn.keys(), frames, reach, frozenset(take_from))
        masks = DrawnMaskPropagation(store, footage, track, scope).propagate_masks(
            drawn,
            lambda: (self.propagator, self.decoder),
            on_progress or (lambda *_: None),
        )
        return editor.redraw(target, drawn.keys(), masks, take_from)

    @cached_property
    def propagator(self) -> Propagator:
        return self._segmenter.propagator

    @cached_property
    def decoder(self) -> PromptDecoder:
        segmenter = self._segmenter
        return PromptDecoder(segmenter.masker, segmenter.settings.preset_config.masker_sides)

    def _create_mask(
        self,
        store: TrackStore,
        footage: Footage,
        track: int | None,
        frame: int,
        prompt: UserPrompt,
        take_from: Collection[int] = (),
    ) -> FrameMask:
        store.seconds_at(frame)
        model_prompt = prompt.normalize_coordinates(store.size_wh)
        masks = {mask.track_id: mask for mask in store.masks_in(frame)}
        stored = masks.pop(track or 0, None)
        if prompt.is_positive:
            image = footage.frame(store, frame).image
            segmented = segment_object(self.decoder, image, model_prompt, list(masks.values()))
            if track is None or model_prompt.inside:
                return segmented
            others = [other for other in masks.values() if other.track_id not in take_from]
            return exclude_other_objects(segmented, others, store.size_wh)
        if model_prompt.outside and (mask := prompt.mask or stored):
            image = footage.frame(store, frame).image
            return trim_mask(self.decoder, image, mask, model_prompt.outside)
        if not prompt.mask:
            raise OvsegError("give a box around the object, or a point on it")
        return prompt.mask


def _make_scope(
    indices: range,
    drawn_frames: Collection[int],
    frames: FrameChoice,
    reach: int,
    take_from: frozenset[int],
) -> PropagationScope:
    match frames:
        case "auto" if reach < 0:
            raise OvsegError(f"reach is {reach}, but must be 0 or more")
        case "auto":
            return PropagationScope((indices[0], indices[-1]), reach, False, take_from)
        case "all":
            return PropagationScope((indices[0], indices[-1]), len(indices), True, take_from)
        case [first, last]:
            if outside := [frame for frame in drawn_frames if not first <= frame <= last]:
                raise OvsegError(f"frames {first} to {last} do not include frame {outside[0]}")
            return PropagationScope((first, last), len(indices), True, take_from)
    raise OvsegError(f"frames is {frames!r}, but must be 'auto', 'all' or (first, last)")
