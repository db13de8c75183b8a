"""The public `Editor`: every correction, including those that run models."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, lru_cache
from operator import index
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.results import EditResult
from ovseg_cli.core.settings import MAX_PROPAGATION_FRAMES
from ovseg_cli.store.edits import StoreEditor
from ovseg_cli.store.track_store import TrackStore

if TYPE_CHECKING:  # the other corrections must start quickly
    import numpy as np

    from ovseg_cli.pipeline.drawn_propagation import ProgressCallback
    from ovseg_cli.pipeline.interactive import (
        FrameChoice,
        InteractiveSegmenter,
        MaskPreview,
        UserPrompt,
    )
    from ovseg_cli.store.footage import Footage


class PromptArguments(TypedDict, total=False):
    """Coordinates are in pixels."""

    box: Sequence[float] | None  # left, top, width, height
    points: Sequence[Sequence[float]]
    negative_points: Sequence[Sequence[float]]  # alone, they trim the existing mask
    mask: np.ndarray | None  # (height, width); alone, it is saved as it is


class Editor(StoreEditor):
    """Each correction is saved at once, and returns an `EditResult`."""

    def __init__(
        self,
        store: TrackStore,
        open_footage: Callable[[], Footage],
        models: Path | str | None = None,
        device: str = "auto",
    ) -> None:
        super().__init__(store)
        self._open_footage, self._model_options = open_footage, (models, device)

    def fix(
        self,
        track: int,
        frame: int,
        *,
        frames: FrameChoice = "auto",
        reach: int = MAX_PROPAGATION_FRAMES,
        take_from: Collection[int] = (),
        on_progress: ProgressCallback | None = None,
        **prompt: Unpack[PromptArguments],
    ) -> EditResult:
        """Redraw `track` on `frame`, and propagate the correction both ways.

        `frames` is "auto", "all" or (first, last). `take_from` names accepted or corrected tracks
        that may lose pixels. Nothing is saved if `on_progress(done, total)` raises.
        """
        drawing = self.get_track(track).id, index(frame), self._make_prompt(**prompt)
        return self._segmenter.apply(
            self, self.footage, *drawing, frames, reach, take_from, on_progress
        )

    def add(
        self,
        label: str,
        frame: int,
        *,
        frames: FrameChoice = "auto",
        reach: int = MAX_PROPAGATION_FRAMES,
        take_from: Collection[int] = (),
        on_progress: ProgressCallback | None = None,
        **prompt: Unpack[PromptArguments],
    ) -> EditResult:
        """Like `fix`, for a new track of the class `label`. Its id is in `new_tracks`."""
        drawing = str(label), index(frame), self._make_prompt(**prompt)
        return self._segmenter.apply(
            self, self.footage, *drawing, frames, reach, take_from, on_progress
        )

    def preview(
        self, track: int | None, frame: int, **prompt: Unpack[PromptArguments]
    ) -> MaskPreview:
        """Return the mask of `fix`, or of `add` if `track` is None, and the tracks it covers."""
        track = None if track is None else self.get_track(track).id
        return self._segmenter.preview(
            self.store, self.footage, track, index(frame), self._make_prompt(**prompt)
        )

    @cached_property
    def footage(self) -> Footage:
        return self._open_footage()

    @property
    def _segmenter(self) -> InteractiveSegmenter:
        return _load_segmenter(*self._model_options)

    def _make_prompt(
        self,
        box: Sequence[float] | None = None,
        points: Sequence[Sequence[float]] = (),
        negative_points: Sequence[Sequence[float]] = (),
        mask: np.ndarray | None = None,
    ) -> UserPrompt:
        import numpy as np

        from ovseg_cli.core.mask_algebra import encode_array
        from ovseg_cli.pipeline.interactive import UserPrompt

        if mask is None:
            return UserPrompt(box, points, negative_points)
        if np.shape(mask) != (expected := self.store.size_wh[::-1]):
            raise OvsegError(f"mask has the shape {np.shape(mask)}, but the frame has {expected}")
        if not (encoded := encode_array(np.asarray(mask) != 0)):
            raise OvsegError("mask is empty: use `trim` to remove a frame's mask")
        return UserPrompt(box, points, negative_points, encoded)


@lru_cache(1)
def _load_segmenter(models: Path | str | None, device: str) -> InteractiveSegmenter:
    """Editors share it, so that a loop over clips loads the models once."""
    from ovseg_cli.models.device import choose_device
    from ovseg_cli.models.folder import ModelFolder
    from ovseg_cli.pipeline.interactive import InteractiveSegmenter

    return InteractiveSegmenter(
        ModelFolder(choose_device(device), Path(models) if models else None)
    )
