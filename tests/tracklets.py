"""Tracklets with chosen paths and evidence, for the stages that run no image model."""

import numpy as np

from ovseg_cli.core.mask_algebra import encode_frame_mask
from ovseg_cli.tracking.appearance import Appearance, compute_histogram
from ovseg_cli.tracking.evidence import Evidence
from ovseg_cli.tracking.summary import (
    Observations,
    TrackletFrame,
    TrackletSummary,
    take_head,
    take_tail,
)

SIZE_WH, FRAME_RATE = (200, 100), 10
RED, BLUE = (200, 40, 40), (40, 60, 200)


def make_evidence(logit=3.0, label="cat", hit_count=2, miss_count=0):
    return Evidence(
        {label: 0.5 * hit_count},
        hit_count=hit_count,
        miss_count=miss_count,
        detection_logit_sum=logit * hit_count,
        predicted_iou_sum=0.85 * hit_count,
        box_fit_sum=0.85 * hit_count,
        log_area_sum=-4.0 * hit_count,
        propagation_count=10,
        propagation_iou_sum=9.2,
        verification_count=1,
        verification_logit_sum=logit,
    )


def make_tracklet(tracklet_id, start, end, *, y=0.5, color=RED, scene=0, **evidence):
    """`start` and `end` are (seconds, x of the center). The box is 0.1 by 0.2 of the frame."""
    times = np.arange(round(start[0] * FRAME_RATE), round(end[0] * FRAME_RATE) + 1) / FRAME_RATE
    xs, ys = np.linspace(start[1], end[1], len(times)), np.full(len(times), y)
    boxes = np.column_stack([xs - 0.05, ys - 0.1, xs + 0.05, ys + 0.1]).clip(0, 1)
    positions = np.column_stack([times, boxes])
    pixels = np.random.default_rng(tracklet_id).normal(color, 25, (12, 12, 3))
    histogram = compute_histogram(pixels.clip(0, 255).astype(np.uint8))
    margin = len(times) // 5
    observations = Observations(
        positions[margin],
        positions[-1 - margin],
        Appearance.from_histogram(histogram, 1),
        make_evidence(**evidence),
    )
    return TrackletSummary(
        tracklet_id, scene, observations, take_head(positions), take_tail(positions)
    )


def make_rectangle(track_id, left, top, width, height, quality=0.9):
    pixels = np.zeros(SIZE_WH[::-1], bool)
    pixels[top : top + height, left : left + width] = True
    return encode_frame_mask(track_id, np.s_[0:, 0:], pixels, SIZE_WH, quality)


def make_frames(tracklets):
    """Each tracklet is a rectangle that moves evenly from its first box to its last."""
    end_times, frames = {each.id: each.tail[-1, 0] for each in tracklets}, []
    for index in range(round(max(end_times.values()) * FRAME_RATE) + 1):
        seconds, masks = index / FRAME_RATE, []
        present = [t for t in tracklets if t.head[0, 0] - 1e-6 <= seconds <= t.tail[-1, 0] + 1e-6]
        for each in present:
            ends = np.array([each.head[0], each.tail[-1]])
            box = [np.interp(seconds, ends[:, 0], column) for column in ends[:, 1:].T]
            left, top, right, bottom = np.round(box * np.tile(SIZE_WH, 2)).astype(int).tolist()
            masks.append(make_rectangle(each.id, left, top, right - left, bottom - top))
        frames.append(TrackletFrame(index, seconds, SIZE_WH, False, masks, present, end_times))
    return frames
