"""Turning the page's box, clicks and brush strokes into a mask, and saving it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from threading import Lock

import cv2
import numpy as np

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.mask_algebra import decode_region, encode_array
from ovseg_cli.core.results import EditResult, FrameMask
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.interactive import FrameChoice, InteractiveSegmenter, UserPrompt
from ovseg_cli.review.documents import Json, describe_mask
from ovseg_cli.store.edits import StoreEditor
from ovseg_cli.store.footage import Footage
from ovseg_cli.store.track_store import TrackStore


@dataclass(frozen=True)
class Stroke:
    points: Sequence[Sequence[float]]  # x and y; pixel (0, 0) covers 0 to 1
    radius: float
    is_eraser: bool


@dataclass(frozen=True)
class Drawing:
    """The strokes go on top of the prompted mask or, without a prompt, of the stored one."""

    target: int | str  # the track to fix, or the class of a new one
    frame: int
    prompt: UserPrompt | None
    strokes: list[Stroke]

    @classmethod
    def from_json(cls, body: Json) -> Drawing:
        marks = body["box"], body["positive_points"], body["negative_points"]
        prompt = UserPrompt(*marks) if any(marks) else None
        return cls(body["target"], body["frame"], prompt, [Stroke(**s) for s in body["strokes"]])

    @property
    def track_id(self) -> int | None:
        return None if isinstance(self.target, str) else self.target


class PropagationCancelledError(Exception):
    pass


@dataclass
class Propagation:
    """Shared by the request that propagates and those that poll or cancel it."""

    done: int = 0
    total: int = 0
    is_cancelled: bool = False

    def report_progress(self, done: int, total: int) -> None:
        if self.is_cancelled:
            raise PropagationCancelledError
        self.done, self.total = done, total


class DrawingService:
    """Thread-safe: one request at a time uses the models."""

    def __init__(self, models: ModelFolder) -> None:
        self._segmenter, self._lock = InteractiveSegmenter(models), Lock()

    def prepare_frame(self, store: TrackStore, footage: Footage, frame: int) -> None:
        with self._lock:
            self._segmenter.prepare_frame(store, footage, frame)

    def preview_drawing(self, store: TrackStore, footage: Footage, drawing: Drawing) -> Json:
        with self._lock:
            prompt = UserPrompt(mask=self._create_mask(store, footage, drawing))
            shown = self._segmenter.preview(store, footage, drawing.track_id, drawing.frame, prompt)
        return {"mask": describe_mask(shown.mask), "covered": list(map(asdict, shown.covered))}

    def save_drawing(
        self,
        editor: StoreEditor,
        footage: Footage,
        drawing: Drawing,
        frames: FrameChoice,
        take_from: list[int],
        propagation: Propagation,
    ) -> EditResult:
        with self._lock:
            masks = {drawing.frame: self._create_mask(editor.store, footage, drawing)}
            propagation.report_progress(0, 0)
            return self._segmenter.save_masks(
                editor,
                footage,
                drawing.target,
                masks,
                frames,
                take_from=take_from,
                on_progress=propagation.report_progress,
            )

    def _create_mask(self, store: TrackStore, footage: Footage, drawing: Drawing) -> FrameMask:
        track_id, frame = drawing.track_id, drawing.frame
        mask = next((mask for mask in store.masks_in(frame) if mask.track_id == track_id), None)
        if drawing.prompt:
            mask = self._segmenter.preview(store, footage, track_id, frame, drawing.prompt).mask
        if drawing.strokes:
            mask = paint_strokes(mask, drawing.strokes, store.size_wh)
        if not mask:
            raise OvsegError("The mask is empty. To remove a mask, press Esc and then X.")
        return mask


def paint_strokes(
    mask: FrameMask | None, strokes: Sequence[Stroke], size_wh: tuple[int, int]
) -> FrameMask | None:
    """Return `mask` with `strokes` applied in order, or None if no pixel is left."""
    width, height = size_wh
    pixels = decode_region(mask, np.s_[0:height, 0:width], height).view(np.uint8)
    for stroke in strokes:
        points = np.floor([stroke.points[0], *stroke.points]).astype(np.int32)  # a click is a line
        thickness = max(1, round(2 * stroke.radius) - 1)
        cv2.polylines(pixels, [points], False, (int(not stroke.is_eraser),), thickness)
    return encode_array(pixels.view(bool))
