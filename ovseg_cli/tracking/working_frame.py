"""A frame as the fast path sees it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from ovseg_cli.core import flow
from ovseg_cli.core.geometry import resize, size_of, size_with_area
from ovseg_cli.models.aggregator import SIZE_MULTIPLE, Arrays

WORKING_AREA = 448 * 256


@dataclass
class WorkingFrame:
    image: np.ndarray  # RGB at the working size
    detail: np.ndarray  # at twice that size, unless the frame is smaller
    thumbnail: np.ndarray
    previous_thumbnail: np.ndarray
    # These two are not saved. `features` are the propagator's, once it has needed them.
    source: np.ndarray | None = field(default=None, repr=False)  # at full size
    features: Arrays = field(default_factory=dict, repr=False)

    @classmethod
    def from_image(
        cls, source: np.ndarray, previous_thumbnail: np.ndarray | None, area: int = WORKING_AREA
    ) -> WorkingFrame:
        width, height = size_with_area(size_of(source), area, SIZE_MULTIPLE)
        is_large = source.shape[1] >= 2 * width and source.shape[0] >= 2 * height
        detail = resize(source, (2 * width, 2 * height)) if is_large else source.copy()
        image = resize(detail, (width, height))
        thumbnail = flow.make_thumbnail(image)
        previous = thumbnail if previous_thumbnail is None else previous_thumbnail
        return cls(image, detail, thumbnail, previous, source)

    def with_previous(self, other: WorkingFrame) -> WorkingFrame:
        return replace(self, previous_thumbnail=other.thumbnail)

    def without_source(self) -> WorkingFrame:
        """For buffering: seconds of full-size frames would take gigabytes."""
        return replace(self, source=None)

    @property
    def size_wh(self) -> tuple[int, int]:
        return size_of(self.image)

    @cached_property
    def flow(self) -> np.ndarray:
        return flow.backward_flow(self.thumbnail, self.previous_thumbnail)

    def crop_window(self, window: np.ndarray, side: int) -> np.ndarray:
        """A square crop, from the smallest image that has its detail."""
        left, top, right, bottom = window.tolist()
        for image in (self.image, self.detail, self.detail if self.source is None else self.source):
            width, height = size_of(image)
            step_x, step_y = (right - left) * width / side, (bottom - top) * height / side
            if min(step_x, step_y) >= 1:
                break
        factor = 2 if max(step_x, step_y) > 2.5 else 1  # supersampled, against aliasing
        step_x, step_y = step_x / factor, step_y / factor
        matrix = [
            [step_x, 0, left * width + step_x / 2 - 0.5],
            [0, step_y, top * height + step_y / 2 - 0.5],
        ]
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        crop = cv2.warpAffine(image, np.array(matrix), (factor * side,) * 2, None, flags, border)
        return cv2.resize(crop, (side, side)) if factor > 1 else crop
