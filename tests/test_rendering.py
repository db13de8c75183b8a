import numpy as np
import pytest
from footage import pixels
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from tracklets import SIZE_WH, make_rectangle

from ovseg_cli.core.mask_algebra import count_shared_pixels, encode_frame_mask
from ovseg_cli.core.masks import RasterMask
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.core.settings import RenderOptions
from ovseg_cli.tracking.finalizer import divide_boundary
from ovseg_cli.tracking.rendering import render_masks

PROBABILITIES = {n: 1 - n / 10 for n in range(1, 7)}


def render(masks, **options):
    stats = RejectionStats()
    return render_masks(masks, PROBABILITIES, SIZE_WH, RenderOptions(**options), stats), stats


@given(*[arrays(bool, (5, 4)).filter(np.any)] * 2)
def test_shared_pixels_from_run_lengths_equal_those_from_pixels(first, second):
    masks = (encode_frame_mask(1, np.s_[0:, 0:], each, (4, 5), 1) for each in (first, second))
    assert count_shared_pixels(*masks) == (first & second).sum()


rectangles = st.tuples(
    st.integers(0, 40), st.integers(0, 40), st.integers(1, 50), st.integers(1, 50)
)


@given(st.lists(rectangles, min_size=1, max_size=6))
def test_rendered_masks_are_disjoint_parts_of_their_sources(boxes):
    masks = [make_rectangle(n, *box) for n, box in enumerate(boxes, 1)]
    rendered, _ = render(masks)
    assert np.sum([pixels(mask, SIZE_WH) for mask in rendered], axis=0).max() == 1
    sources = np.array([pixels(mask, SIZE_WH) for mask in masks])
    for mask in rendered:
        own, source = pixels(mask, SIZE_WH), sources[mask.track_id - 1]
        assert not (own & ~source).any()
        assert own[source & (sources.sum(0) == 1)].all()
    assert [m.runs.tolist() for m in render(masks[::-1])[0]] == [m.runs.tolist() for m in rendered]


@pytest.mark.parametrize(
    ("left", "width", "quality", "expected"),
    [
        (4, 6, 0.9, "1111112222"),  # the higher priority takes what both claim
        (4, 6, 1.1, "1111222222"),
        (2, 2, 0.5, "1122110000"),  # one that lies within another goes in front
        (1, 5, 0.9, "1111110000"),  # a copy is dropped
    ],
)
def test_who_gets_a_disputed_pixel(left, width, quality, expected):
    rendered, _ = render(
        [make_rectangle(1, 0, 0, 6, 1), make_rectangle(2, left, 0, width, 1, quality)]
    )
    row = sum(mask.track_id * pixels(mask, SIZE_WH)[0, :10] for mask in rendered)
    assert "".join(map(str, row)) == expected


def test_a_track_keeps_the_better_of_two_tracklets_masks():
    [mask], _ = render([make_rectangle(1, 0, 0, 5, 5, 0.4), make_rectangle(1, 50, 0, 5, 5, 0.8)])
    assert mask.box[0] == 50


def test_limits_drop_the_small_and_the_improbable_and_count_them():
    masks = [make_rectangle(n, 20 * n, 0, side, side) for n, side in ((1, 2), (2, 9), (3, 9))]
    rendered, stats = render(masks, min_area=5, max_objects=1)
    assert ([mask.track_id for mask in rendered], stats.small_masks, stats.crowded_frames) == (
        [2],
        1,
        1,
    )


@pytest.mark.parametrize(
    ("start", "expected"), [(4, [[0, 1, 2, 3], [4, 5, 6, 7, 8, 9]]), (0, None)]
)
def test_neighbors_divide_their_boundary_by_logit_unless_one_lies_within(start, expected):
    logits = np.full((2, 1, 10), -9.0)
    logits[0, 0, :6], logits[1, 0, start:] = 1, 2
    first, second = (RasterMask(np.s_[0:1, 0:10], each > 0) for each in logits)
    divide_boundary(first, logits[0], second, logits[1])
    actual = [np.flatnonzero(each.pixels).tolist() for each in (first, second)]
    assert actual == (expected or [list(range(6)), list(range(10))])


def test_an_unlikely_track_cuts_no_hole_in_a_likely_one():
    masks = [make_rectangle(1, 0, 0, 20, 20), make_rectangle(2, 5, 5, 4, 4)]
    [mask] = render_masks(masks, {1: 0.9, 2: 0.31}, SIZE_WH, RenderOptions(), RejectionStats())
    assert (mask.track_id, mask.area) == (1, 400)
