"""Training rows for the `link` classifier: simulated tracklets, with real objects' colors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

import cv2
import numpy as np

from ovseg_cli.core.masks import RasterMask
from ovseg_cli.core.settings import BUFFER_SECONDS, FADED_AREA_FRACTION
from ovseg_cli.models.classifier import stack_features
from ovseg_cli.tracking.appearance import Appearance, compute_histogram
from ovseg_cli.tracking.evidence import Evidence
from ovseg_cli.tracking.linking import iter_windows, list_link_features
from ovseg_cli.tracking.summary import Observations, TrackletSummary, take_head, take_tail
from ovseg_cli.training.decisions.boxes import Rows
from ovseg_cli.training.decisions.photos import Cutout
from ovseg_cli.training.decisions.trajectories import SimulatedScene, simulate_scene

DETECTABLE_FRACTION = 0.45
GRAY_SWITCH_FRACTION = 0.15  # of scenes


def make_link_rows(cutouts: Sequence[Cutout], seed: int) -> list[Rows]:
    """Only an object's next tracklet is a positive. Its later ones are not judged."""
    rng = np.random.default_rng(seed)
    scene = simulate_scene(rng)
    by_class = defaultdict(list)
    for cutout in cutouts:
        by_class[cutout.label].append(cutout)
    pool = by_class[cutouts[rng.integers(len(cutouts))].label]
    # In a herd or a team, few looks are shared by many.
    looks = rng.integers(len(pool), size=rng.choice([1, 3, 100, 100]))
    is_keyframe = np.diff(scene.times // rng.uniform(0.4, 1), prepend=-1) > 0
    failure_rate, variation = np.exp(rng.uniform(-3.5, -0.7)), rng.uniform(0.1, 1)
    # A camera may switch to infrared, which ends most tracklets.
    is_gray = scene.times > rng.uniform(0, scene.times[-1] / GRAY_SWITCH_FRACTION)
    failure_rates = failure_rate + np.diff(is_gray, prepend=False) / scene.times[1]
    tracklets, identities = list[TrackletSummary](), []
    for index in range(scene.boxes.shape[1]):
        cutout = pool[rng.choice(looks)]
        spans = _iter_spans(scene, index, is_keyframe, failure_rates, rng)
        for order, (frames, observed) in enumerate(spans):
            positions = np.column_stack([scene.times, scene.boxes[:, index]])
            sides = np.tile(positions[:, 3:] - positions[:, 1:3], 2)
            positions[:, 1:] += rng.normal(0, 0.08 * variation, sides.shape) * sides
            positions[:, 1:] = positions[:, 1:].clip(0, 1)
            observations = reduce(
                add, (_observe(cutout, positions[n], variation, is_gray[n], rng) for n in observed)
            )
            if rng.random() < 0.3:  # it stays behind on the background as it fails
                stuck = frames[frames >= observed[-1]]
                positions[stuck[len(stuck) // 2 :], 1:] = positions[stuck[len(stuck) // 2], 1:]
            head, tail = take_head(positions[frames]), take_tail(positions[frames])
            tracklets.append(TrackletSummary(len(tracklets), 0, observations, head, tail))
            identities.append((index, order))
    rows = []
    for window, later in iter_windows(sorted(tracklets, key=lambda each: each.head[0, 0])):
        index, order = identities[later.id]
        for key, features in list_link_features(window, later):
            is_same, is_previous = identities[key][0] == index, identities[key][1] == order - 1
            target = (1 if is_previous else np.nan) if is_same else 0
            rows.append(Rows(stack_features(features), np.array([target])))
    return rows


def _iter_spans(
    scene: SimulatedScene,
    index: int,
    is_keyframe: np.ndarray,
    failure_rates: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each of an object's tracklets as its frames, and those on which it is observed."""
    visibility, count = scene.visibility[:, index], len(scene.times)
    is_detected = (
        is_keyframe
        & (visibility > DETECTABLE_FRACTION)
        & (rng.random(count) < rng.uniform(0.6, 1.2))
    )
    is_failure = rng.random(count) < failure_rates * scene.times[1] * (1 + 6 * (1 - visibility))
    end = 0
    is_hidden = visibility < FADED_AREA_FRACTION
    while len(later := np.flatnonzero(is_detected[end:])):
        first = start = end + int(later[0])
        reach = rng.choice([0, 1, 1, 1]) * BUFFER_SECONDS
        while (
            start > end
            and not is_hidden[start - 1]
            and scene.times[first] - scene.times[start] < reach
        ):
            start -= 1
        end = first + 1 + int(np.append((is_hidden | is_failure)[first + 1 :], True).argmax())
        yield np.arange(start, end), first + np.flatnonzero(is_detected[first:end])


def _observe(
    cutout: Cutout, position: np.ndarray, variation: float, is_gray: bool, rng: np.random.Generator
) -> Observations:
    """The histogram of a part of the object, in other light, with some of its surroundings."""
    size = np.array(cutout.mask.shape)
    extent = np.maximum(size * rng.uniform(1 - 0.6 * variation, 1, 2), 2).astype(int)
    top, left = rng.integers(0, size - extent + 1)
    region = np.s_[top : top + extent[0], left : left + extent[1]]
    gains = np.exp(variation * (rng.normal(0, 0.15) + rng.normal(0, 0.02, 3)))
    image = cv2.transform(cutout.image, np.tile(gains / 5, (3, 1)) if is_gray else np.diag(gains))
    inside = cutout.mask[region] | (rng.random(extent) < 0.3 * variation * rng.random())
    inside[0, 0] = True
    appearance = Appearance.from_histogram(compute_histogram(image, RasterMask(region, inside)), 1)
    return Observations(position, position, appearance, Evidence({cutout.label: 1}))
