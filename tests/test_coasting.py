"""The real network, on an object that keeps its shape and one that does not."""

import footage
import numpy as np
import pytest

from ovseg_cli.core.masks import SoftMask
from ovseg_cli.tracking.crop_propagation import CropPropagator
from ovseg_cli.tracking.propagation import PropagationSeed
from ovseg_cli.tracking.working_frame import WorkingFrame

UNKNOWN = np.zeros(512, np.float32)


@pytest.fixture
def carry(new_segmenter, monkeypatch):
    """Returns the number of the network's runs, and the worst IoU."""
    runs, advance = [], CropPropagator.advance_memories
    monkeypatch.setattr(
        CropPropagator, "advance_memories", lambda *given: runs.append(1) or advance(*given)
    )

    def run(frames, truth, max_iou_loss):
        propagator, working, worst = (
            new_segmenter().propagator,
            WorkingFrame.from_image(frames[0].image, None),
            1,
        )
        seed = PropagationSeed(SoftMask.from_binary(truth[0]), UNKNOWN, UNKNOWN, max_iou_loss)
        [memory] = propagator.initialize_memory(working, [seed])
        runs.clear()
        for frame, mask in zip(frames[1:], truth[1:], strict=True):
            working = WorkingFrame.from_image(frame.image, working.thumbnail)
            [carried] = propagator.propagate_masks(working, [memory])
            memory, drawn = carried.memory, carried.mask.draw(mask.shape[::-1]) > 0
            worst = min(worst, footage.iou(drawn, mask))
        return len(runs), worst

    return run


def test_a_rigid_object_spares_the_network_and_keeps_its_mask(carry):
    walk = footage.cat_walk(range(130, 255, 5))
    (all_runs, exact), (runs, coasted) = (
        carry(*walk, max_iou_loss=0),
        carry(*walk, max_iou_loss=0.04),
    )
    assert all_runs == 24 and runs <= 12
    assert coasted > exact - 0.03 > 0.85


def test_a_quick_object_is_seen_before_it_can_pass_behind_something(carry):
    assert carry(*footage.cat_walk(range(90, 430, 28)), max_iou_loss=0.06)[0] == 12


def test_an_object_that_has_left_is_seldom_looked_for(carry):
    frames, truth = footage.cat_walk([*range(400, 820, 30), *[820] * 24])
    assert truth[0].any() and not truth[-24].any()
    (leaving, _), (all_runs, _) = carry(frames[:-24], truth[:-24], 0.03), carry(frames, truth, 0.03)
    assert all_runs - leaving <= 9


def test_an_object_that_changes_shape_is_seen_on_nearly_every_frame(carry):
    runs, worst = carry(*footage.brick_walk(range(100, 300, 8)), max_iou_loss=0.04)
    assert runs >= 19 and worst > 0.7
