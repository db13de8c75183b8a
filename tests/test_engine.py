"""The real models on composed clips whose true masks are known."""

from functools import partial

import footage
import numpy as np
import pytest
from footage import iou, pixels
from skimage import data

from ovseg_cli.core.settings import BUFFER_SECONDS, Interpolation, Preset, Propagation
from ovseg_cli.models import aggregator, masker
from ovseg_cli.models.resident import run_bound
from ovseg_cli.tracking.checkpoint import decode_checkpoint, encode_checkpoint


def plain(results):
    return [(r.index, r.is_keyframe, r.tracks, [m.runs.tolist() for m in r.masks]) for r in results]


def test_one_cat_keeps_one_id_and_a_good_mask(new_segmenter):
    frames, truth = footage.cat_walk(range(110, 400, 9))
    results = list(new_segmenter().segment(frames))
    assert [[(t.id, t.label) for t in r.tracks] for r in results] == [[(1, "cat")]] * len(frames)
    assert min(iou(pixels(r.masks[0]), mask) for r, mask in zip(results, truth, strict=True)) > 0.85
    assert 2 <= sum(r.is_keyframe for r in results) <= len(frames) / 5


@pytest.mark.parametrize("preset", [Preset.FAST, Preset.BALANCED])
def test_a_cut_is_a_keyframe_and_no_track_crosses_it(new_segmenter, preset):
    frames = footage.cat_walk([250, 255, 260])[0] + footage.still(data.coffee(), range(3, 6))
    results = list(new_segmenter(preset=preset).segment(frames))
    assert [result.index for result in results if result.is_keyframe] == [0, 3]
    before, after = ({(t.id, t.label) for t in results[n].tracks} for n in (2, 3))
    assert before == {(1, "cat")}
    assert {label for _, label in after} == {"cup"} and 1 not in dict(after)


@pytest.mark.parametrize("causal", [True, False])
def test_only_causal_frames_depend_on_no_later_one(new_segmenter, causal):
    frames, _ = footage.cat_walk(range(-120, 400, 18))
    segmenter = new_segmenter(causal=causal)
    whole, *cut_short = (plain(segmenter.segment(frames[:end])) for end in (None, 2, 26))
    assert whole[25][2]
    assert all(part == whole[: len(part)] for part in cut_short) == causal


def test_class_order_changes_nothing(new_segmenter):
    frames = footage.still(data.coffee(), range(2))
    results = plain(new_segmenter().segment(frames))
    assert results[0][2]
    assert plain(new_segmenter(["bicycle", "cup", "cat"]).segment(frames)) == results


@pytest.mark.parametrize("mode", [Propagation.AGGREGATOR, Propagation.KERNELS])
def test_a_saved_state_carries_on_exactly(new_segmenter, mode):
    frames, _ = footage.cat_walk(range(150, 220, 10))
    segmenter = new_segmenter(keyframe_interval=5, propagation=mode)
    first, second = segmenter.new_engine(), segmenter.new_engine()
    for frame in frames[:3]:
        first.step(frame)
    saved = encode_checkpoint(first.tracker.state, first.linker)
    second.tracker.state, second.linker = decode_checkpoint(saved)
    ends = [[r for frame in frames[3:] for r in e.step(frame)] + e.flush() for e in (first, second)]
    assert ends[0][-1].masks and plain(ends[0]) == plain(ends[1])


def follow_given_mask(segmenter, frames, mask):
    engine = segmenter.new_engine()
    results = engine.step(frames[0], user_masks=[("bicycle", mask)])
    return results + list(engine.run(frames[1:]))


def test_a_track_starts_from_a_mask_and_outlives_the_detectors_silence(new_segmenter):
    frames, truth = footage.brick_walk(range(100, 200, 10))
    results = follow_given_mask(new_segmenter(keyframe_interval=2), frames, truth[0])
    assert [(t.id, t.label, t.score) for t in results[-1].tracks] == [(1, "bicycle", 1.0)]
    assert iou(pixels(results[-1].masks[0]), truth[-1]) > 0.8


def test_the_network_beats_flow_which_beats_copying(new_segmenter):
    frames, truth = footage.brick_walk(range(100, 260, 8))
    scores = []
    for propagation in (Propagation.AGGREGATOR, Propagation.FLOW, Propagation.COPY):
        segmenter = new_segmenter(keyframe_interval=100, propagation=propagation)
        results = follow_given_mask(segmenter, frames, truth[0])
        pairs = zip(results, truth, strict=True)
        scores.append(
            np.mean([iou(pixels(r.masks[0]), mask) if r.masks else 0 for r, mask in pairs])
        )
    assert scores[0] > 0.85
    assert scores[0] > scores[1] + 0.05 > scores[2] + 0.1


def test_interpolation_decides_which_keyframes_a_frame_draws_on(new_segmenter):
    frames, truth = footage.cat_walk(range(150, 240, 10))
    masks = {}
    for interpolation in Interpolation:
        settings = {"propagation": Propagation.KERNELS, "interpolation": interpolation}
        results = list(new_segmenter(keyframe_interval=4, **settings).segment(frames))
        assert iou(pixels(results[3].masks[0]), truth[3]) > 0.7
        masks[interpolation] = [pixels(result.masks[0]) for result in results]
    causal, nearest, linear = masks.values()
    assert iou(causal[1], nearest[1]) > iou(causal[1], linear[1])
    assert iou(causal[3], nearest[3]) < iou(causal[3], linear[3]) < 1


def test_the_buffer_is_bounded(new_segmenter):
    engine = new_segmenter(keyframe_interval=100).new_engine()
    buffer_length = int(BUFFER_SECONDS * footage.RATE) + 1
    frames = footage.still(data.grass()[..., None].repeat(3, 2), range(buffer_length + 5))
    assert [r.index for frame in frames for r in engine.step(frame)] == list(range(5))
    assert len(engine.flush()) == buffer_length


def test_a_long_static_shot_keeps_its_last_masks_before_a_cut(new_segmenter):
    images = [footage.cat_walk([250])[0][0].image] * 720
    images += [frame.image for frame in footage.still(data.coffee(), range(2))]
    results = list(new_segmenter(["cat"]).segment(images))
    assert [len(result.masks) for result in results] == [1] * 720 + [0] * 2


def test_a_still_picture_rests_the_models_until_something_moves(new_segmenter):
    frames, truth = footage.cat_walk([200] * 120 + list(range(200, 280, 4)))
    for frame in frames:
        frame.image[:] = np.where(truth[frame.index][..., None], frame.image, footage.backdrop(0))
    results = list(new_segmenter().segment(frames))
    assert sum(result.is_keyframe for result in results[:120]) == 2
    assert min(iou(pixels(r.masks[0]), mask) for r, mask in zip(results, truth, strict=True)) > 0.9


def test_frames_that_the_network_skips_get_masks_in_between(new_segmenter):
    frames, truth = footage.cat_walk(range(130, 380, 9))
    results = list(new_segmenter(preset=Preset.FAST).segment(frames))
    assert min(iou(pixels(r.masks[0]), mask) for r, mask in zip(results, truth, strict=True)) > 0.9


def test_tensors_left_with_the_runtime_as_on_a_gpu_change_nothing(new_segmenter, monkeypatch):
    frames, _ = footage.cat_walk(range(150, 250, 10))
    usual = plain(new_segmenter().segment(frames))
    for module in (aggregator, masker):
        monkeypatch.setattr(module, "run_resident", partial(run_bound, kind="cpu", number=0))
    assert usual[-1][2] and plain(new_segmenter().segment(frames)) == usual
