import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco

from ovseg_cli.core import rle
from ovseg_cli.core.geometry import size_with_area
from ovseg_cli.core.masks import SoftMask

margins = st.tuples(st.integers(0, 3), st.integers(0, 3))
patches = arrays(bool, st.tuples(st.integers(1, 7), st.integers(1, 7)))


@given(patches, margins, margins)
def test_runs_of_a_region_equal_pycocotools_on_the_whole_frame(patch, rows, columns):
    frame = np.pad(patch, (rows, columns))
    (height, width), size_wh = patch.shape, frame.shape[::-1]
    region = np.s_[rows[0] : rows[0] + height, columns[0] : columns[0] + width]
    runs = rle.encode(region, patch, size_wh)
    theirs = coco.encode(np.asfortranarray(frame, np.uint8))["counts"].decode()
    assert rle.compress(runs, size_wh) == theirs
    np.testing.assert_array_equal(
        rle.decode(runs, (columns[0], rows[0], width, height), size_wh[1]), patch
    )


def test_a_coarse_disc_is_round_at_1080p():
    y, x = np.mgrid[:96, :96] + 0.5
    disc = SoftMask(
        (40 - np.hypot(x - 48, y - 48)).astype("f4"), np.array([0.25, 0, 0.75, 960 / 1080])
    )
    y, x = np.mgrid[:1080, :1920] + 0.5
    wrong = (disc.draw((1920, 1080)) > 0) != ((radius := np.hypot(x - 960, y - 480)) < 400)
    assert np.all(np.abs(radius[wrong] - 400) < 1)


@given(st.integers(1, 9000), st.integers(1, 9000))
def test_working_sizes_stay_near_their_budget(width, height):
    across, down = size_with_area((width, height), 448 * 256, 32)
    assert across % 32 == down % 32 == 0
    assert 0.7 < across * down / (448 * 256) < 1.3
    assert (across - down) * (width - height) >= 0


def test_a_hard_edged_coarse_disc_loses_its_steps_at_1080p():
    y, x = np.mgrid[:96, :96] + 0.5
    drawn = SoftMask.from_binary(np.hypot(x - 48, y - 48) < 40).draw((1920, 1920)) > 0
    y, x = np.mgrid[:1920, :1920] + 0.5
    wrong = drawn != (np.hypot(x - 960, y - 960) < 800)
    assert wrong.sum() / (2 * np.pi * 800) < 2.5  # pixels of mean error; a cell is 20
