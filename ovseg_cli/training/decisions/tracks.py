"""Training rows for the `object` and `mask` classifiers, from tracking on deforming photos."""

from collections import defaultdict
from collections.abc import Iterator

import cv2
import numpy as np

from ovseg_cli.core import rle
from ovseg_cli.core.geometry import size_of
from ovseg_cli.detection.queries import Wanted
from ovseg_cli.models.classifier import stack_features
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.tracking.evidence import Evidence
from ovseg_cli.tracking.linking import link_tracklets
from ovseg_cli.training.decisions.boxes import MATCH_IOU, Rows, draw_queries
from ovseg_cli.training.decisions.photos import LabelledImage
from ovseg_cli.video.frames import Frame

FRAME_RATE = 6
FRAME_COUNTS = (1, 4, 4, 10, 10)
NOISE_LEVEL = 3
MAX_STEP = 0.025  # of the frame's width, between two frames
OBJECT_IOU = 0.2  # with less, a track is not on a true object at all

JudgedTrack = tuple[Evidence, float]  # and its IoU with its true object, or 0


def _animate(sample: LabelledImage, rng: np.random.Generator) -> Iterator[tuple[Frame, np.ndarray]]:
    """Yield each frame with its instance map. Parts of the photo move at different velocities."""
    size_wh = size_of(sample.image)
    coordinates = np.dstack(np.meshgrid(*map(np.arange, size_wh))).astype(np.float32)
    step, phases = rng.uniform(0, MAX_STEP) * size_wh[0], rng.uniform(0, 2 * np.pi, (4, 6, 2))
    for index in range(rng.choice(FRAME_COUNTS)):
        offsets = step * (np.sin(phases + index) - np.sin(phases)).astype(np.float32)
        moved = coordinates + cv2.resize(offsets, size_wh, interpolation=cv2.INTER_CUBIC)
        xs, ys = np.moveaxis(moved, 2, 0)
        pixels = cv2.remap(sample.image, xs, ys, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        noisy = (pixels + rng.normal(0, NOISE_LEVEL, pixels.shape)).clip(0, 255).astype(np.uint8)
        instances = cv2.remap(
            sample.instances, xs, ys, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
        )
        yield Frame(index, index / FRAME_RATE, noisy), instances


def judge_tracks(
    segmenter: Segmenter, names: tuple[str, ...], sample: LabelledImage, seed: int
) -> list[JudgedTrack]:
    """IoU is of masks, summed over the clip. Tracks that lie in an ignored region are omitted."""
    frames, truths = zip(*_animate(sample, np.random.default_rng(seed)), strict=True)
    tracker = (
        segmenter.asking(Wanted.gather(draw_queries(sample, names, seed))).new_engine().tracker
    )
    summaries, bin_count = {}, len(sample.boxes) + 1
    pixel_counts: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(bin_count))
    for result in [each for frame in frames for each in tracker.step(frame)] + tracker.flush():
        for mask, summary in zip(result.masks, result.tracklets, strict=True):
            covered = truths[result.index][mask.region][
                rle.decode(mask.runs, mask.box, result.size_wh[1])
            ]
            pixel_counts[summary.id] += np.bincount(covered, minlength=bin_count)
            summaries[summary.id] = summary
    true_areas = np.bincount(np.ravel(truths), minlength=bin_count)[1:]
    judged, is_free = [], ~sample.is_ignored
    for track in sorted(link_tracklets(summaries.values()), key=lambda t: -t.evidence.probability):
        counts = np.sum([pixel_counts[key] for key in track.tracklet_ids], axis=0)
        shared = counts[1:] * (sample.labels == track.evidence.label)
        ious = is_free * shared / (counts.sum() + true_areas - shared)
        if ious.max(initial=0) >= OBJECT_IOU:
            is_free[ious.argmax()] = False
            judged.append((track.evidence, float(ious.max())))
        elif shared[sample.is_ignored].sum() < counts.sum() / 2:
            judged.append((track.evidence, 0.0))
    return judged


def make_track_rows(tracks: list[JudgedTrack]) -> dict[str, list[Rows]]:
    return {
        "object": [
            Rows(stack_features(evidence.compute_object_features()), np.array([float(iou > 0)]))
            for evidence, iou in tracks
        ],
        "mask": [
            Rows(
                stack_features(evidence.compute_mask_features()),
                np.array([float(iou >= MATCH_IOU)]),
            )
            for evidence, iou in tracks
            if iou
        ],
    }
