"""Predicting masks on one frame, with crops for small objects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ovseg_cli.core.geometry import box_ious, crop, from_window, size_of, to_window
from ovseg_cli.core.masks import WHOLE_FRAME, SoftMask, blend
from ovseg_cli.core.settings import PresetConfig
from ovseg_cli.models.masker import Candidates, ImageMaps, Masker, Prompt
from ovseg_cli.tracking.mask_selection import RankedMaskCandidates, ScoredMask, remove_small_regions

PROPAGATED_WEIGHT, FITS = 0.72, (0.5, 0.7)
MIN_DOWNSCALE = 2  # of the frame in the model's input, before a crop repays its time
SMALL_SIDE = 64  # in pixels of the masker's input
CROP_SIDE, CROP_ZOOM = 448, 3


@dataclass(frozen=True, eq=False)
class _View:
    window: np.ndarray
    maps: ImageMaps


class FrameMaskPredictor:
    """Answers any number of prompts. The image is encoded on the first."""

    def __init__(self, image: np.ndarray, masker: Masker, preset_config: PresetConfig) -> None:
        self._image, self._masker, self._config = image, masker, preset_config
        self._crops: list[_View] = []

    def predict_candidates(self, boxes: Sequence[np.ndarray]) -> list[RankedMaskCandidates]:
        views = [self._select_view(box) for box in boxes]
        ranked: dict[int, RankedMaskCandidates] = {}
        for view in dict.fromkeys(views):
            rows = [row for row, own in enumerate(views) if own is view]
            results = self._decode(
                view, [Prompt(to_window(boxes[row], view.window)) for row in rows]
            )
            ranked |= {
                n: RankedMaskCandidates(found, boxes[n])
                for n, found in zip(rows, results, strict=True)
            }
        return [ranked[row] for row in range(len(boxes))]

    def refine_mask(self, box: np.ndarray, scored: ScoredMask, propagated: SoftMask) -> ScoredMask:
        """A second pass, which is told both the first one's answer and the track's own mask."""
        view = self._select_view(box)
        # A mask that fills only part of the box has lost something, as behind a pole.
        weight = np.interp(
            box_ious(propagated.box()[None], box[None])[0, 0], FITS, (0, PROPAGATED_WEIGHT)
        )
        prior = blend(scored.mask, propagated, float(weight))
        prior = replace(prior, window=to_window(prior.window, view.window))
        [found] = self._decode(view, [Prompt(to_window(box, view.window), prior=prior)])
        return ScoredMask(
            SoftMask(remove_small_regions(found.logits[0]), found.window), scored.predicted_iou
        )

    def _decode(self, view: _View, prompts: Sequence[Prompt]) -> list[Candidates]:
        results = self._masker.decode(view.maps, prompts)
        return [replace(found, window=from_window(found.window, view.window)) for found in results]

    @cached_property
    def _whole_frame(self) -> _View:
        return _View(WHOLE_FRAME, self._masker.encode(self._image, self._config.masker_sides))

    def _select_view(self, box: np.ndarray) -> _View:
        """A crop helps only where the frame has detail that the masker's input has lost."""
        size = np.array(size_of(self._image))
        shrink = (size.prod() / np.prod(self._config.masker_sides)) ** 0.5
        longest = ((box[2:] - box[:2]) * size).max()
        if shrink < MIN_DOWNSCALE or longest / shrink > SMALL_SIDE:
            return self._whole_frame
        for view in self._crops:
            if (np.clip(box.reshape(2, 2), view.window[:2], view.window[2:]).ravel() == box).all():
                return view
        if len(self._crops) == self._config.max_mask_crops:
            return self._whole_frame
        extent = np.minimum(max(CROP_SIDE, CROP_ZOOM * SMALL_SIDE * shrink) / size, 1)
        start = np.clip((box[:2] + box[2:] - extent) / 2, 0, 1 - extent)
        pixels, window = crop(self._image, np.hstack([start, start + extent]))
        self._crops.append(_View(window, self._masker.encode(pixels, (CROP_SIDE, CROP_SIDE))))
        return self._crops[-1]
