"""Fixes do no harm. The networks are replaced by a propagator whose error is known."""

from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from striped_stores import FRAME_COUNT, HEIGHT, WIDTH, create_editor, make_mask, read_owners

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.masks import SoftMask
from ovseg_cli.pipeline.interactive import InteractiveSegmenter
from ovseg_cli.tracking.fusion import compute_min_region_area, is_plausible_change
from ovseg_cli.tracking.mask_selection import ScoredMask
from ovseg_cli.tracking.propagation import PropagationResult, Propagator
from ovseg_cli.video.frames import Frame

FRAMES = [Frame(n, n / 24, np.full((HEIGHT, WIDTH, 3), 99, np.uint8)) for n in range(FRAME_COUNT)]
FOOTAGE = SimpleNamespace(
    frame=lambda _, index: FRAMES[index],
    after=lambda _, index: iter(FRAMES[index + 1 :]),
    before=lambda _, index: reversed(FRAMES[:index]),
)


class DriftingPropagator(Propagator):
    """Moves each mask to the right by `drift` pixels a frame."""

    def __init__(self, drift):
        self.offset, self.batch_sizes = np.array([drift, 0, drift, 0]) / WIDTH, []

    def initialize_memory(self, working, seeds):
        return [{"mask": seed.mask} for seed in seeds]

    def propagate_masks(self, working, memories):
        self.batch_sizes.append(len(memories))
        masks = (SoftMask(m["mask"].logits, m["mask"].window + self.offset) for m in memories)
        return [PropagationResult(mask, 1, {"mask": mask}) for mask in masks]


class Clip:
    def __init__(self, editor, drift):
        self.editor, self.segmenter = editor, InteractiveSegmenter(None)
        self.segmenter.propagator = DriftingPropagator(drift)
        self.segmenter.decoder = SimpleNamespace(predict_mask=lambda _, p: ScoredMask(p.prior, 1))

    def draw(self, target, columns_by_frame, **options):
        drawn = {frame: make_mask(*edges) for frame, edges in columns_by_frame.items()}
        return self.segmenter.save_masks(self.editor, FOOTAGE, target, drawn, **options)

    def read_columns(self, track):
        rows = (np.flatnonzero(row == track) for row in read_owners(self.editor.store))
        return [(row[0], row[-1] + 1) if len(row) else None for row in rows]


@pytest.fixture
def make_clip(tmp_path):
    """Takes each track's columns on every frame."""

    def make(*tracks, drift=0):
        editor = create_editor(tmp_path / "clip.sqlite", zip(*tracks, strict=True))
        stack.enter_context(editor.store)
        return Clip(editor, drift)

    with ExitStack() as stack:
        yield make


def test_only_frames_with_the_corrected_error_change(make_clip):
    clip = make_clip([(0, 20), (0, 8), (0, 8), (0, 8), (0, 20), (0, 20)], drift=1)
    assert clip.draw(1, {2: (0, 20)}).changes == {1: [(1, 3)]}
    assert clip.read_columns(1) == [(0, 20), (0, 21), (0, 20), (0, 21), (0, 20), (0, 20)]


@pytest.mark.parametrize(
    ("options", "expected_spans"),
    [
        ({}, [(1, 5)]),
        ({"reach": 1}, [(1, 3)]),
        ({"frames": (2, 2)}, [(2, 2)]),
        ({"frames": (0, 3)}, [(0, 3)]),
        ({"frames": "all", "reach": 1}, [(0, 5)]),
    ],
)
def test_the_choice_of_frames_bounds_the_change(make_clip, options, expected_spans):
    clip = make_clip([(0, 24), *[(0, 8)] * 5])
    assert clip.draw(1, {2: (0, 20)}, **options).changes == {1: expected_spans}


def test_a_range_must_include_the_drawn_frame(make_clip):
    with pytest.raises(OvsegError, match="frames 3 to 4 do not include frame 2"):
        make_clip([(0, 8)] * 6).draw(1, {2: (0, 20)}, frames=(3, 4))


def test_a_mask_that_drifts_onto_a_neighbour_takes_none_of_its_pixels(make_clip):
    clip = make_clip([(0, 4)] * 6, [(14, 30)] * 6, drift=2)
    assert clip.draw(1, {0: (0, 12)}, frames="all").changes.keys() == {1}
    assert clip.segmenter.propagator.batch_sizes[0] == 2


def test_a_neighbour_that_the_drawn_mask_covers_yields_unless_it_is_locked(make_clip):
    clip = make_clip([(10, 30)] * 6)
    clip.draw("dog", {2: (4, 18)})
    assert clip.read_columns(1) == [(18, 30)] * 6 and clip.read_columns(2) == [(4, 18)] * 6
    clip.editor.undo()
    clip.editor.accept(1)
    assert clip.draw("dog", {2: (0, 14)}).changes.keys() == {2}
    assert clip.read_columns(2) == [(0, 10)] * 6


def test_propagation_ends_before_an_earlier_drawn_frame(make_clip):
    clip = make_clip([(0, 8)] * 6)
    clip.draw(1, {4: (0, 9)}, frames=(4, 4))
    assert clip.draw(1, {1: (0, 20)}, frames="all").changes == {1: [(0, 3)]}


@pytest.mark.parametrize("method", ["trim", "split"])
def test_removed_frames_stay_removed_unless_one_is_drawn(make_clip, method):
    clip = make_clip([(0, 8)] * 6)
    if method == "trim":
        clip.editor.trim(1, 3, 5)
    else:
        clip.editor.drop(*clip.editor.split(1, 3).new_tracks)
    assert clip.draw(1, {2: (0, 20)}, frames="all").changes == {1: [(0, 2)]}
    assert clip.draw(1, {4: (0, 20)}).changes == {1: [(3, 5)]}


def test_each_frame_takes_the_nearest_of_several_drawn_masks(make_clip):
    clip = make_clip([(30, 40)] * 6)
    clip.draw("dog", {1: (0, 10), 4: (0, 20)})
    assert clip.read_columns(2) == [(0, 10)] * 3 + [(0, 20)] * 3


def test_progress_reaches_its_total_and_cancelling_saves_nothing(make_clip):
    clip, calls = make_clip([(0, 8)] * 6), []

    def cancel_at_the_end(done, total):
        calls.append((done, total))
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        clip.draw(1, {2: (0, 20)}, on_progress=cancel_at_the_end)
    assert sorted(set(calls)) == [(done, 5) for done in range(6)]
    assert clip.read_columns(1) == [(0, 8)] * 6 and clip.editor.get_history() == []


def test_a_smaller_correction_may_change_smaller_regions_and_distance_raises_the_limit():
    stored = make_mask(0, 38)
    small, large = (
        [
            compute_min_region_area(make_mask(0, right), stored, stored, seconds)
            for seconds in (0, 1, 9)
        ]
        for right in (39, 10)
    )
    assert small == sorted(set(small)) and small[1] > HEIGHT / 2
    assert large[0] < HEIGHT < large[1] and all(np.less(small, large))


def test_a_change_much_larger_than_the_correction_is_rejected():
    stored, drawn = make_mask(0, 20), make_mask(0, 24)
    assert is_plausible_change(drawn, stored, make_mask(0, 25), stored)
    assert not is_plausible_change(drawn, stored, make_mask(0, 10), stored)
