"""Propagating a track's drawn masks to its other frames, without harming other tracks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from ovseg_cli.core.mask_algebra import count_shared_pixels
from ovseg_cli.core.results import FrameMask, FrameSpan
from ovseg_cli.store.footage import Footage
from ovseg_cli.store.review_state import read_review_state
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.tracking.fusion import compute_min_region_area, fuse_correction, is_plausible_change
from ovseg_cli.tracking.prompting import PromptDecoder
from ovseg_cli.tracking.propagation import Propagator
from ovseg_cli.tracking.single_object import SingleObjectTracker, iter_shot_frames

UNCHANGED_TIMEOUT = 0.5  # seconds without a change, after which a pass ends

ProgressCallback = Callable[[int, int], None]  # the frames done, and the most that there may be


@dataclass(frozen=True)
class PropagationScope:
    span: FrameSpan  # of the frames that may change
    reach: int  # in frames, each way from a drawn one
    overwrite: bool  # if False, a stored mask changes only where the correction explains it
    take_from: frozenset[int] = frozenset()  # locked tracks that may lose pixels


class DrawnMaskPropagation:
    """It only reads the store. `track` is None for a new track."""

    def __init__(
        self, store: TrackStore, footage: Footage, track: int | None, scope: PropagationScope
    ) -> None:
        self._store, self._footage, self._track, self._scope = store, footage, track, scope
        state = read_review_state(store)
        self._locked = state.locked - scope.take_from
        self._earlier_drawn_frames = state.drawn_frames[track or 0]
        self._removed_spans = state.removed_spans[track or 0]

    def list_passes(self, drawn_frames: set[int]) -> list[tuple[int, range]]:
        """Return each drawn frame with the frames to visit from it, one direction at a time.

        A pass ends before an earlier drawn frame, and halfway to another of `drawn_frames`.
        """
        indices, (first, last), passes = self._store.indices, self._scope.span, []
        ordered = sorted(drawn_frames)
        for position, start in enumerate(ordered):
            lower = (ordered[position - 1] + start) // 2 + 1 if position else first
            upper = (start + ordered[position + 1]) // 2 if start != ordered[-1] else last
            lower = max([lower, first, *(n + 1 for n in self._earlier_drawn_frames if n < start)])
            upper = min([upper, last, *(n - 1 for n in self._earlier_drawn_frames if n > start)])
            forward = range(start, min(upper, indices[-1]) + 1, indices.step)
            backward = range(start, max(lower, indices[0]) - 1, -indices.step)
            visited = (frames[1 : self._scope.reach + 1] for frames in (forward, backward))
            passes += [(start, frames) for frames in visited if frames]
        return passes

    def propagate_masks(
        self,
        drawn: Mapping[int, FrameMask],
        load_models: Callable[[], tuple[Propagator, PromptDecoder]],
        on_progress: ProgressCallback,
    ) -> dict[int, FrameMask]:
        """Return `drawn` and the masks that should replace stored ones, by frame."""
        masks, passes = dict(drawn), self.list_passes(set(drawn))
        total, done = sum(len(frames) for _, frames in passes), 0
        for start, frames in passes:
            on_progress(done, total)
            results = self._run_pass(start, drawn[start], frames, *load_models())
            for count, (index, mask) in enumerate(results, done + 1):
                masks |= {index: mask} if mask else {}
                on_progress(count, total)
            done += len(frames)
        on_progress(total, total)
        return masks

    def _run_pass(
        self,
        start: int,
        drawn: FrameMask,
        indices: range,
        propagator: Propagator,
        decoder: PromptDecoder,
    ) -> Iterator[tuple[int, FrameMask | None]]:
        """Yield each visited frame, with its new mask if it should change."""
        store, footage = self._store, self._footage
        frames = footage.after(store, start) if indices.step > 0 else footage.before(store, start)
        shots = iter_shot_frames(chain([footage.frame(store, start)], islice(frames, len(indices))))
        first, (replaced, neighbours) = next(shots), self._read_masks(start)
        covered = {
            other.track_id: shared / other.area
            for other in neighbours
            if other.track_id not in self._locked and (shared := count_shared_pixels(other, drawn))
        }
        start_tracker = partial(SingleObjectTracker, propagator, decoder, first)
        tracker, control = start_tracker(drawn, neighbours, covered), None
        if replaced and not self._scope.overwrite:
            control = start_tracker(replaced, neighbours, covered)
        changed_at = first.frame.seconds
        for shot in shots:
            index, seconds = shot.frame.index, shot.frame.seconds
            stored, neighbours = self._read_masks(index)
            mask = tracker.track_mask(shot, neighbours)
            control_mask = control.track_mask(shot, neighbours) if control else None
            if mask and stored and not self._scope.overwrite:
                distance = abs(seconds - first.frame.seconds)
                min_area = compute_min_region_area(drawn, replaced, stored, distance)
                mask = fuse_correction(stored, mask, control_mask, min_area, store.size_wh)
                if mask and not is_plausible_change(drawn, replaced, mask, stored):
                    mask = None
            if not stored and self._is_removed(index, start):
                mask = None
            yield index, mask
            if mask or not stored or self._scope.overwrite:
                changed_at = seconds
            if tracker.is_lost or abs(seconds - changed_at) > UNCHANGED_TIMEOUT:
                return

    def _read_masks(self, index: int) -> tuple[FrameMask | None, list[FrameMask]]:
        """Return the track's stored mask, and the other tracks'."""
        masks = {mask.track_id: mask for mask in self._store.masks_in(index)}
        return masks.pop(self._track or 0, None), list(masks.values())

    def _is_removed(self, index: int, start: int) -> bool:
        """Drawing within a removed range asks for that range again."""
        spans = (range(first, last + 1) for first, last in self._removed_spans)
        return any(index in span and start not in span for span in spans)
