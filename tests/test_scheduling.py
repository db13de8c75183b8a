from itertools import pairwise

import footage
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data
from tracklets import make_tracklet

from ovseg_cli.core.masks import SoftMask
from ovseg_cli.core.settings import NOVELTY_FRACTION, Settings
from ovseg_cli.tracking.cuts import is_cut
from ovseg_cli.tracking.novelty import compute_novelty
from ovseg_cli.tracking.propagation import PropagationResult
from ovseg_cli.tracking.scheduler import Scheduler, compute_uncertainty
from ovseg_cli.tracking.tracklet import Tracklet
from ovseg_cli.tracking.working_frame import WorkingFrame

CONFIG = Settings().preset_config
histories = st.lists(
    st.tuples(st.sampled_from([False] * 9 + [True]), st.floats(0, 1), st.just(0)), min_size=40
)


def list_keyframes(history, interval=None, frame_rate=24):
    scheduler, settings = Scheduler(), Settings(interval)
    return [
        index
        for index, (cut, uncertainty, novelty) in enumerate(history)
        if scheduler.update_schedule(
            settings, index / frame_rate, is_cut=cut, uncertainty=uncertainty, novelty=novelty
        )
    ]


@given(histories, st.sampled_from([1, 7, 24]))
def test_cuts_are_keyframes_and_gaps_are_bounded_in_seconds(history, frame_rate):
    chosen = list_keyframes(history, frame_rate=frame_rate)
    cuts = {index for index, (cut, *_) in enumerate(history) if cut}
    assert cuts | {0} <= set(chosen)
    for earlier, later in pairwise([*chosen, len(history)]):
        assert (later - 1 - earlier) / frame_rate < CONFIG.longest_interval
    for earlier, later in pairwise(chosen):
        assert later in cuts or (later - earlier) / frame_rate >= CONFIG.shortest_interval


@given(histories, st.integers(1, 30))
def test_a_fixed_interval_is_exact(history, interval):
    assert list_keyframes(history, interval) == list(range(0, len(history), interval))


def test_uncertainty_and_lasting_novelty_bring_the_keyframe_forward():
    rows = (False, 0, 0), (False, 0.6, 0), (False, 0, 0.05)
    seconds = [list_keyframes([row] * 400, frame_rate=240)[1] / 240 for row in rows]
    expected = CONFIG.longest_interval, CONFIG.shortest_interval, CONFIG.novelty_interval
    assert seconds == pytest.approx(expected, abs=0.01)
    assert list_keyframes([(False, 0, 0.05), (False, 0, 0)] * 10) == [0]


def test_a_vanished_mask_is_uncertain_only_if_the_object_should_be_in_view():
    empty = SoftMask.from_binary(np.zeros((4, 4), bool))
    tracklet = Tracklet(1, 0, empty, np.zeros(2), make_tracklet(1, (0, 0.5), (1, 0.5)).observations)
    lost, gone = (
        compute_uncertainty([tracklet], [PropagationResult(empty, 1.0, {}, v)]) for v in (0.9, 0.0)
    )
    assert (lost, gone) == (pytest.approx(0.9), 0)


def make_working_frame(previous, current):
    return WorkingFrame.from_image(current, WorkingFrame.from_image(previous, None).thumbnail)


def test_novelty_is_motion_that_neither_the_camera_nor_a_tracklet_explains():
    images = [footage.backdrop(index) for index in (0, 1)]
    assert compute_novelty(make_working_frame(*images), []) < NOVELTY_FRACTION
    for image, center_x in zip(images, (200, 215), strict=True):
        footage.paste(image, data.astronaut(), center_x, (45, 35))
    working = make_working_frame(*images)
    assert compute_novelty(working, []) > NOVELTY_FRACTION
    assert (
        compute_novelty(working, [np.array([170 / 512, 0.37, 260 / 512, 0.63])]) < NOVELTY_FRACTION
    )


def test_another_scene_and_a_flash_are_cuts_and_a_switch_to_infrared_is_not():
    coffee = data.coffee()[:300, :451]
    infrared = np.repeat(coffee.mean(2, keepdims=True) * 0.4, 3, 2).astype(np.uint8)
    later_images = data.chelsea(), np.full_like(coffee, 250), infrared
    assert [is_cut(make_working_frame(coffee, later)) for later in later_images] == [
        True,
        True,
        False,
    ]
