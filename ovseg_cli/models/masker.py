"""SAM 2.1's image model: boxes, points and earlier masks to masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from onnxruntime import InferenceSession

from ovseg_cli.core.geometry import resize
from ovseg_cli.core.masks import WHOLE_FRAME, SoftMask
from ovseg_cli.models.resident import is_on_gpu, run_resident, shape_of

TILE = 224  # at most; the input's sides are made of equal tiles, in multiples of 32 pixels
MARGIN_SHARE, MARGIN_CELLS = 0.2, 2  # of the picture around a box, which the decoder reads too
GPU_BATCH = 32
MAPS = ("coarse", "middle", "fine")
_PADDING, _OUTSIDE, _INSIDE, _TOP_LEFT, _BOTTOM_RIGHT = range(-1, 4)
_NO_PRIOR = np.zeros((4, 4), np.float32)

Point = tuple[float, float]
ImageMaps = dict[str, np.ndarray]


@dataclass(frozen=True)
class Prompt:
    """Any mix of hints about one object, in fractions of the picture."""

    box: np.ndarray | None = None
    inside: tuple[Point, ...] = ()
    outside: tuple[Point, ...] = ()
    prior: SoftMask | None = None

    @property
    def is_one_click(self) -> bool:
        """Which is ambiguous, where a box or more clicks are not."""
        return self.box is None and len(self.inside + self.outside) == 1

    @property
    def surroundings(self) -> np.ndarray:
        """Clicks may reach past a box, so they are given the whole picture."""
        if self.box is None or self.inside or self.outside:
            return WHOLE_FRAME
        margin = MARGIN_SHARE * (self.box[2:] - self.box[:2])
        return self.box + np.hstack([-margin, margin])

    @property
    def marks(self) -> list[tuple[Point, int]]:
        marks = [(point, _INSIDE) for point in self.inside]
        marks += [(point, _OUTSIDE) for point in self.outside]
        if self.box is not None:
            left, top, right, bottom = self.box
            marks += [((left, top), _TOP_LEFT), ((right, bottom), _BOTTOM_RIGHT)]
        return [*marks, ((0.0, 0.0), _PADDING)]


@dataclass(frozen=True)
class Candidates:
    """The first answers a clear prompt; the other three are readings of an ambiguous one."""

    logits: np.ndarray  # (4, h, w)
    qualities: np.ndarray  # (4,) predicted IoUs
    window: np.ndarray  # the part of the picture that the logits cover


def decoder_inputs(maps: ImageMaps, prompts: Sequence[Prompt]) -> tuple[ImageMaps, np.ndarray]:
    """For prompts with the same kinds of hint. Also returns the window that the answers cover."""
    cells_wh = np.array(shape_of(maps["coarse"])[2:0:-1])
    corners = np.array([prompt.surroundings for prompt in prompts]).reshape(-1, 2) * cells_wh
    start = np.maximum(np.floor(corners.min(0) - MARGIN_CELLS), 0).astype(np.int64)
    end = np.minimum(np.ceil(corners.max(0) + MARGIN_CELLS), cells_wh).astype(np.int64)
    window = np.hstack([start / cells_wh, end / cells_wh])
    points = np.array([[point for point, _ in prompt.marks] for prompt in prompts])
    priors = [
        p.prior.resampled(window, 4 * (end - start)) if p.prior else _NO_PRIOR for p in prompts
    ]
    hints = {
        "region": np.hstack([start, end]),
        "points": (points + 1 / (32 * cells_wh)).astype(np.float32),  # at their pixels' centres
        "kinds": np.array([kind for _, kind in prompts[0].marks], np.int64),
        "prior": np.array(priors, np.float32)[:, None],
        "has_prior": np.array(prompts[0].prior is not None),
    }
    return maps | hints, window


class Masker:
    def __init__(self, encoder: InferenceSession, decoder: InferenceSession) -> None:
        self._encoder, self._decoder = encoder, decoder
        # In int8 a mask would depend on the prompts beside it, and a CPU gains nothing by a batch.
        self.batch = GPU_BATCH if is_on_gpu(decoder) else 1

    def encode(self, image: np.ndarray, sides: tuple[int, int]) -> ImageMaps:
        """Look at an RGB picture once, at these long and short sides, for any number of prompts.

        It was trained on pictures squeezed to a square, and outlines those 2 IoU points better.
        """
        size_wh = sides if image.shape[1] >= image.shape[0] else sides[::-1]
        maps = run_resident(self._encoder, {"image": resize(image, size_wh)})
        return dict(zip(MAPS, maps, strict=True))

    def decode(self, maps: ImageMaps, prompts: Sequence[Prompt]) -> list[Candidates]:
        """The prompts must have the same kinds of hint."""
        answers = []
        for first in range(0, len(prompts), self.batch):
            feed, window = decoder_inputs(maps, prompts[first : first + self.batch])
            rows = zip(*self._decoder.run(None, feed), strict=True)
            answers += [Candidates(logits, qualities, window) for logits, qualities in rows]
        return answers
