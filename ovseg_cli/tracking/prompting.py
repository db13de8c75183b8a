"""One object's mask from a person's box and points, or from its propagated mask."""

from dataclasses import dataclass, replace

import numpy as np

from ovseg_cli.core.geometry import box_areas, centre_of, crop, from_window, size_of, to_window
from ovseg_cli.core.masks import WHOLE_FRAME, SoftMask
from ovseg_cli.models.masker import Candidates, ImageMaps, Masker, Point, Prompt
from ovseg_cli.tracking.mask_selection import RankedMaskCandidates, ScoredMask, remove_small_regions

# On COCO photos, such a crop gains 3 to 7 IoU points for a small object, and loses 2 for a large.
CROP_SIDE, CROP_ZOOM, MIN_CROP_PIXELS = 448, 2, 64
MAX_CROP_FRACTION = 0.2  # of the frame's area
MAX_VIEWS = 3  # encodings of one image that are kept


@dataclass(frozen=True, eq=False)
class _View:
    window: np.ndarray
    maps: ImageMaps


class PromptDecoder:
    """Keeps the last image's encodings, so that further prompts on it are quick."""

    def __init__(self, masker: Masker, input_sides: tuple[int, int]) -> None:
        self._masker, self._input_sides = masker, input_sides
        self._image: np.ndarray | None = None
        self._views: list[_View] = []

    def encode_image(self, image: np.ndarray) -> None:
        """Do in advance most of the work of a click, or of a box around a large object."""
        self._get_view(image, WHOLE_FRAME)

    def predict_mask(self, image: np.ndarray, prompt: Prompt) -> ScoredMask:
        candidates = self.predict_candidates(image, prompt)
        if prompt.box is not None and not (prompt.inside or prompt.outside or prompt.prior):
            return RankedMaskCandidates(candidates, prompt.box).select_best()
        choice = 1 + candidates.qualities[1:].argmax() if prompt.is_one_click else 0
        mask = SoftMask(remove_small_regions(candidates.logits[choice]), candidates.window)
        return ScoredMask(mask, float(candidates.qualities[choice]))

    def predict_candidates(
        self, image: np.ndarray, prompt: Prompt, extent: np.ndarray | None = None
    ) -> Candidates:
        """`extent` is a box around the object, if `prompt` has none and one is known."""
        extent = prompt.box if extent is None else extent
        points = np.reshape([*prompt.inside, *prompt.outside], (-1, 2))
        if extent is not None:
            corners = np.vstack([extent.reshape(2, 2), points])
            extent = np.hstack([corners.min(0), corners.max(0)])
        view = self._get_view(image, WHOLE_FRAME if extent is None else extent)
        [candidates] = self._masker.decode(view.maps, [_convert_to_window(prompt, view.window)])
        return replace(candidates, window=from_window(candidates.window, view.window))

    def _get_view(self, image: np.ndarray, extent: np.ndarray) -> _View:
        if image is not self._image:
            self._image, self._views = image, []
        window = _choose_window(extent, size_of(image))
        for view in self._views:
            corners = extent.reshape(2, 2)
            is_inside = ((view.window[:2] <= corners) & (corners <= view.window[2:])).all()
            if is_inside and box_areas(view.window) < 2 * box_areas(window):
                return view
        sides = self._input_sides if window is WHOLE_FRAME else (CROP_SIDE, CROP_SIDE)
        pixels, window = crop(image, window)
        view = _View(window, self._masker.encode(pixels, sides))
        self._views = [*self._views, view][-MAX_VIEWS:]
        return view


def _choose_window(extent: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    side = max(CROP_ZOOM * ((extent[2:] - extent[:2]) * size_wh).max(), MIN_CROP_PIXELS)
    size = np.minimum(side / np.array(size_wh), 1)
    if size.prod() > MAX_CROP_FRACTION:
        return WHOLE_FRAME
    start = np.clip(centre_of(extent) - size / 2, 0, 1 - size)
    return np.hstack([start, start + size])


def _convert_to_window(prompt: Prompt, window: np.ndarray) -> Prompt:
    def convert_points(points: tuple[Point, ...]) -> tuple[Point, ...]:
        boxes = to_window(np.tile(np.reshape(points, (-1, 2)), 2), window)
        return tuple((x, y) for x, y, _, _ in boxes.tolist())

    prior = prompt.prior
    return Prompt(
        None if prompt.box is None else to_window(prompt.box, window),
        convert_points(prompt.inside),
        convert_points(prompt.outside),
        replace(prior, window=to_window(prior.window, window)) if prior else None,
    )
