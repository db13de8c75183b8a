"""Prompts like those of the tracker and the review page, on random views of a lesson."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from ovseg_cli.core.geometry import box_areas, resize, size_of
from ovseg_cli.core.masks import WHOLE_FRAME, SoftMask
from ovseg_cli.models.masker import Point, Prompt
from ovseg_cli.tracking.mask_selection import ScoredMask
from ovseg_cli.training.masker.lessons import Lesson

OBJECTS_A_VIEW = 8
LEAST_CELLS, LEAST_SHARE_IN_VIEW = 60, 0.5
CLICKED_SHARE = 0.12
PADDING_GREY = (120, 120, 120)


def random_view(
    lessons: Sequence[Lesson], sizes: Mapping[tuple[int, int], float], rng: np.random.Generator
) -> tuple[np.ndarray, list[ScoredMask]]:
    """A picture, at one of these sizes with these chances, and the teacher's outlines in it."""
    lesson = lessons[int(rng.integers(len(lessons)))]
    size_wh = list(sizes)[rng.choice(len(sizes), p=list(sizes.values()))]
    extent = np.minimum(rng.uniform(0.6, 1.25) * np.exp(rng.normal(0, 0.12, 2)), 1.2)
    start, mirror = rng.uniform(size=2) * (1 - extent), rng.choice([-1, 1])
    window = np.hstack([start, start + extent])
    light = np.diag(rng.uniform(0.75, 1.2) * rng.uniform(0.92, 1.08, 3))
    picture = cv2.transform(_view(lesson.image, window, size_wh)[:, ::mirror], light)
    answers = []
    for number in rng.permutation(len(lesson.logits)):
        whole = SoftMask(lesson.logits[number].astype(np.float32), WHOLE_FRAME)
        logits = whole.resampled(window, np.array(size_wh) // 2)[:, ::mirror].copy()
        in_view = (logits > 0).mean() * extent.prod() / (whole.logits > 0).mean()
        if np.count_nonzero(logits > 0) >= LEAST_CELLS and in_view >= LEAST_SHARE_IN_VIEW:
            answers.append(ScoredMask(SoftMask(logits, WHOLE_FRAME), lesson.qualities[number]))
    return picture, answers[:OBJECTS_A_VIEW]


def prompt_for(answer: SoftMask, rng: np.random.Generator) -> Prompt:
    box = answer.box()
    error = rng.uniform(0.01, 0.07) * np.tile(box[2:] - box[:2], 2) + 0.002
    box = np.clip(box + rng.normal(0, error), 0, 1)
    box[2:] = np.maximum(box[2:], box[:2] + 0.003)
    if rng.random() > CLICKED_SHARE:
        return Prompt(box)
    inside = answer.logits > 0
    beside = cv2.dilate(inside.view(np.uint8), np.ones((25, 25), np.uint8)) > inside
    clicks = _clicks(inside, rng.integers(1, 4), rng), _clicks(beside, rng.choice([0, 0, 1]), rng)
    return Prompt(box if rng.random() < 0.3 else None, *clicks)


def as_if_carried(mask: SoftMask, rng: np.random.Generator) -> SoftMask:
    """Shifted, with parts lost and gained, as the fast path leaves a mask after many frames."""
    box, logits = mask.box(), np.clip(mask.logits, -8, 8)
    side = float(box_areas(box)) ** 0.5
    blotches = rng.normal(0, rng.uniform(1, 7), (round(4 / max(side, 0.05)),) * 2)
    softened = cv2.GaussianBlur(logits, (0, 0), 0.5 + 0.04 * side / mask.cell.mean())
    noise = cv2.resize(blotches.astype(np.float32), size_of(logits), interpolation=cv2.INTER_CUBIC)
    noisy = (logits + softened) / 2 + noise * np.clip(1 + softened / 8, 0, 1)
    return replace(
        mask, logits=noisy, window=mask.window + np.tile(rng.normal(0, 0.03 * side, 2), 2)
    )


def _view(image: np.ndarray, window: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """Drawn larger and then shrunk, as a frame would be."""
    larger = np.array(size_wh) * 3 // 2
    scale = larger / (window[2:] - window[:2]) / size_of(image)
    shift = scale * (0.5 - window[:2] * size_of(image)) - 0.5
    move = np.column_stack([np.diag(scale), shift])
    return resize(cv2.warpAffine(image, move, larger.tolist(), borderValue=PADDING_GREY), size_wh)


def _clicks(cells: np.ndarray, count: np.integer, rng: np.random.Generator) -> tuple[Point, ...]:
    places = (np.argwhere(cells)[:, ::-1] + 0.5) / size_of(cells)
    return tuple((x, y) for x, y in rng.choice(places, min(int(count), len(places))).tolist())
