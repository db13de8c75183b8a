"""The rendering stage: tracks' masks through the user's limits, with no pixel in two."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from ovseg_cli.core.mask_algebra import count_shared_pixels, subtract_masks
from ovseg_cli.core.masks import intersect_regions
from ovseg_cli.core.region import crop_to_region
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.core.results import FrameMask
from ovseg_cli.core.settings import (
    CONTAINED_FRACTION,
    LIKELY_PROBABILITY,
    SAME_OBJECT_IOU,
    RenderOptions,
)


def render_masks(
    masks: Sequence[FrameMask],
    probabilities: Mapping[int, float],
    size_wh: tuple[int, int],
    options: RenderOptions,
    stats: RejectionStats,
) -> list[FrameMask]:
    """Return at most one mask for each `track_id`, with no pixel in two.

    A mask's priority is its quality times its track's probability. Of two copies the one of higher
    priority stays; a mask within another goes in front; other pixels go to the higher priority.
    """
    ranked = sorted(masks, key=lambda mask: -mask.quality * probabilities[mask.track_id])
    ranked = list({mask.track_id: mask for mask in reversed(ranked)}.values())
    ranked.sort(key=lambda mask: (-mask.quality * probabilities[mask.track_id], mask.track_id))
    covers: dict[int, list[FrameMask]] = {mask.track_id: [] for mask in ranked}
    for first, second in combinations(ranked, 2):
        if not intersect_regions(first.region, second.region):
            continue
        if first.track_id not in covers or second.track_id not in covers:
            continue
        if not (shared := count_shared_pixels(first, second)):
            continue
        is_copy = shared > SAME_OBJECT_IOU * (first.area + second.area - shared)
        is_within = shared > CONTAINED_FRACTION * second.area and second.area < first.area
        # An unlikely track must not cut a hole in a likely one.
        is_weak = (
            probabilities[second.track_id] < LIKELY_PROBABILITY <= probabilities[first.track_id]
        )
        if is_copy or (is_within and is_weak):
            del covers[second.track_id]
        elif is_within:
            covers[first.track_id].append(second)
        else:
            covers[second.track_id].append(first)
    rendered = []
    for mask in (mask for mask in ranked if mask.track_id in covers):
        in_front = (cover for cover in covers[mask.track_id] if cover.track_id in covers)
        rest = subtract_masks(mask, in_front, size_wh)
        if rest and options.region:
            rest = crop_to_region(rest, options.region, size_wh)
        if rest and rest.area < options.min_area:
            stats.small_masks += 1
        elif rest:
            rendered.append(rest)
    stats.crowded_frames += len(rendered) > options.max_objects
    return rendered[: options.max_objects]
