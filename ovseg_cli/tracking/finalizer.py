"""Taking the oldest frames out of the buffer, with their masks at full size."""

from itertools import combinations

import numpy as np

from ovseg_cli.core.mask_algebra import encode_frame_mask
from ovseg_cli.core.masks import RasterMask, intersect_regions
from ovseg_cli.core.settings import CONTAINED_FRACTION
from ovseg_cli.tracking.frame_buffer import BufferedFrame, MaskEstimate
from ovseg_cli.tracking.interpolation import interpolate_masks
from ovseg_cli.tracking.state import TrackerState
from ovseg_cli.tracking.summary import TrackletFrame, TrackletSummary, take_head, take_tail


def finalize_frames(state: TrackerState, count: int) -> list[TrackletFrame]:
    frames = []
    for _ in range(count):
        frame = state.frame_buffer.pop(0)
        if frame.working:
            estimates = state.finalized_estimates = frame.estimates
        else:
            ahead = (later.estimates for later in state.frame_buffer if later.working)
            after = next(ahead) if frame.progress else {}
            estimates = interpolate_masks(state.finalized_estimates, after, frame.progress)
        frames.append(_finalize_frame(state, frame, estimates))
    if any(frame.is_keyframe for frame in frames):
        state.forget_ended_tracklets()
    return frames


def _finalize_frame(
    state: TrackerState, frame: BufferedFrame, estimates: dict[int, MaskEstimate]
) -> TrackletFrame:
    size_wh = frame.width, frame.height
    keys = sorted(
        key for key in estimates.keys() & state.tracklets.keys() if estimates[key].is_usable
    )
    drawn = {key: estimates[key].mask.draw_region(size_wh) for key in keys}
    rasters = {key: RasterMask(region, logits > 0) for key, (region, logits) in drawn.items()}
    likely = [key for key in keys if state.tracklets[key].is_likely]
    for first, second in combinations(likely, 2):
        divide_boundary(rasters[first], drawn[first][1], rasters[second], drawn[second][1])
    masks = [
        encode_frame_mask(key, raster.region, raster.pixels, size_wh, estimates[key].predicted_iou)
        for key, raster in rasters.items()
        if raster.pixels.any()
    ]
    summaries = [_summarize(state, m.track_id, frame.seconds, estimates[m.track_id]) for m in masks]
    ends = {n: np.inf if t.is_active else t.propagated_at for n, t in state.tracklets.items()}
    return TrackletFrame(
        frame.index, frame.seconds, size_wh, frame.is_keyframe, masks, summaries, ends
    )


def divide_boundary(
    first: RasterMask, first_logits: np.ndarray, second: RasterMask, second_logits: np.ndarray
) -> None:
    """Where neighbors overlap in part, give each pixel to the higher logit, in place.

    A mask within another is left whole, since rendering may drop either.
    """
    if not (common := intersect_regions(first.region, second.region)):
        return
    disputed = first.pixels[common[0]] & second.pixels[common[1]]
    if 0 < np.count_nonzero(disputed) <= CONTAINED_FRACTION * min(first.area, second.area):
        second_wins = second_logits[common[1]] > first_logits[common[0]]
        first.pixels[common[0]] &= ~(disputed & second_wins)
        second.pixels[common[1]] &= ~(disputed & ~second_wins)


def _summarize(
    state: TrackerState, key: int, seconds: float, estimate: MaskEstimate
) -> TrackletSummary:
    position, tracklet = np.hstack([seconds, estimate.mask.box()]), state.tracklets[key]
    if key in state.trajectories:
        head, tail = state.trajectories[key]
        tail = take_tail(np.vstack([tail, position]))
    else:
        ahead = ((f.seconds, f.estimates[key]) for f in state.frame_buffer if key in f.estimates)
        later = [np.hstack([time, each.mask.box()]) for time, each in ahead if each.is_usable]
        head, tail = take_head([position, *later]), position[None]
    state.trajectories[key] = [head, tail]
    return TrackletSummary(key, tracklet.scene, tracklet.observations, head, tail)
