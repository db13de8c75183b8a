"""Simulated boxes of objects that wander, stop, leave, and pass behind walls and each other."""

from dataclasses import dataclass

import numpy as np

from ovseg_cli.core.geometry import box_areas, box_intersections

DURATION = 16.0
FRAME_RATES = (1, 2, 5, 8, 8, 12, 12, 12)


@dataclass(frozen=True)
class SimulatedScene:
    times: np.ndarray  # (frames,)
    boxes: np.ndarray  # (frames, objects, 4): of the visible parts
    visibility: np.ndarray  # (frames, objects): the fraction in view


def simulate_scene(rng: np.random.Generator) -> SimulatedScene:
    times = np.arange(0, DURATION, 1 / rng.choice(FRAME_RATES))
    count = int(np.exp(rng.uniform(0, np.log(40))))
    side = np.exp(rng.uniform(np.log(0.03), np.log(0.5 / count**0.3)))
    sizes = side * np.exp(
        rng.normal(0, 0.25, (count, 1)) + rng.uniform(-0.7, 0.2) * np.array([1, -1])
    )
    centers = _simulate_centers(rng, times, sizes)
    sway = _sample_smooth_noise(rng, times, (count, 2), 0.6) * rng.uniform(0.02, 0.2)
    growth = _sample_smooth_noise(rng, times, (count, 1), 8) * rng.uniform(0, 0.4)
    halves = sizes * np.exp(sway + growth) / 2
    whole = np.concatenate([centers - halves, centers + halves], axis=2)
    boxes = whole.clip(0, 1)
    for _ in range(rng.integers(3)):
        left = rng.uniform(0.15, 0.65)
        _cut_by_wall(boxes, left, left + min(0.4, sizes[:, 0].mean() * rng.uniform(0.5, 2.5)))
    visibility = box_areas(boxes) / box_areas(whole)
    for frame_boxes, row, bottoms in zip(boxes, visibility, whole[..., 3], strict=True):
        covered = box_intersections(frame_boxes, frame_boxes) * (bottoms > bottoms[:, None])
        row *= 1 - covered.max(1) / np.maximum(box_areas(frame_boxes), 1e-9)
    # Some come and go within the frame, as through a door or into the distance.
    begins, ends = np.where(
        rng.random((2, count)) < 0.12, rng.uniform(0, DURATION, (2, count)), [[0], [DURATION]]
    )
    visibility *= (times[:, None] >= begins) & (times[:, None] <= ends)
    return SimulatedScene(times, boxes, visibility)


def _simulate_centers(rng: np.random.Generator, times: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(frames, objects, 2). Each object is in view at one random moment."""
    count, step = len(sizes), times[1]
    speed = min(sizes.mean() * np.exp(rng.normal(0.2, 0.9)), 0.8, 0.4 / step)
    is_traffic = rng.random() < 0.35
    angles = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.1 if is_traffic else 3, count)
    headings = np.column_stack([np.cos(angles), 0.4 * np.sin(angles)])
    persistence = 1 if is_traffic else rng.choice([0, 1, 1])
    agility = rng.uniform(0.02, 0.2) if is_traffic else rng.uniform(0.1, 0.9)
    wander = _sample_smooth_noise(rng, times, (count, 2), rng.uniform(1, 4)) * [1, 0.4]
    is_moving = _sample_smooth_noise(rng, times, (count, 1), 5) > rng.uniform(-2.5, 0)
    velocities = (
        speed * np.exp(rng.normal(0, 0.3, (count, 1))) * (persistence * headings + agility * wander)
    )
    camera = _sample_smooth_noise(rng, times, (1, 2), 2) * [0.1, 0.04] * rng.choice([0, 0, 0.3, 1])
    paths = np.cumsum((velocities * is_moving + camera) * step, axis=0)
    anchors = paths[rng.integers(len(times), size=count), range(count)]
    return paths - anchors + rng.uniform([0.1, 0.3], [0.9, 0.8], (count, 2))


def _sample_smooth_noise(
    rng: np.random.Generator, times: np.ndarray, shape: tuple[int, int], seconds: float
) -> np.ndarray:
    """An Ornstein-Uhlenbeck process of unit variance, whose time constant is `seconds`."""
    decay, values = np.exp(-times[1] / seconds), rng.normal(size=(len(times), *shape))
    for index in range(1, len(times)):
        values[index] = decay * values[index - 1] + np.sqrt(1 - decay**2) * values[index]
    return values


def _cut_by_wall(boxes: np.ndarray, left: float, right: float) -> None:
    """In place. A box that is wholly behind the wall gets no area."""
    starts, ends = boxes[..., 0], boxes[..., 2]
    starts[(starts > left) & (starts < right)] = right
    ends[(ends > left) & (ends < right)] = left
