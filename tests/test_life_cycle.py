"""One composed clip for each way in which tracks go wrong."""

from dataclasses import replace
from unittest.mock import patch

import cv2
import footage
import numpy as np
import pytest
import stories
from skimage import data

from ovseg_cli.core.settings import PRESETS, Preset
from ovseg_cli.tracking.crop_propagation import CropPropagator

OPENING, ENDING = np.s_[:5], np.s_[-5:]


def spy_on_network():
    original = CropPropagator.advance_memories
    return patch.object(CropPropagator, "advance_memories", autospec=True, side_effect=original)


@pytest.fixture
def watch(new_segmenter):
    def run(story, classes=("cat", "dog"), **settings):
        story = stories.STORIES.get(story, story)
        clip = story(np.random.default_rng(0), footage.cat_props())
        return stories.watch(new_segmenter(classes, **settings), clip)

    return run


@pytest.mark.parametrize("story", ["hidden 5", "hidden 150"])
def test_an_object_comes_back_with_its_id_and_leaves_no_mask_behind(watch, story):
    outcome = watch(story)
    assert set().union(*outcome.shown) == {1}
    assert outcome.usual_id(0, OPENING) == outcome.usual_id(0, ENDING) == 1
    away = np.flatnonzero(outcome.areas[:, 0] == 0)
    assert len(away) >= int(story.split()[1])
    assert not any(outcome.shown[time] for time in away[2:-2])


def test_another_object_does_not_take_a_lost_id(watch):
    def swap(rng, props):
        out, back = stories.walk(rng, (170, 4), (-100, 10)), stories.walk(rng, -100, (170, 8))
        places = np.hstack([out, 0 * back - 100]), np.hstack([0 * out - 100, back])
        walks = list(zip(props.actors, places, strict=True))
        return stories.film(rng, stories.Shot(props.backdrops[0], walks))

    outcome = watch(swap)
    assert (outcome.usual_id(0, OPENING), outcome.usual_id(1, ENDING)) == (1, 2)


def test_lookalikes_that_cross_keep_their_ids(watch):
    outcome = watch("crossing")
    assert set().union(*outcome.shown) == set(outcome.ids[0]) == {1, 2}
    assert (outcome.ids[-1] == outcome.ids[0]).all()


def test_an_object_split_by_a_pole_keeps_both_parts(watch):
    outcome = watch("pole")
    assert set().union(*outcome.shown) == {1}
    assert outcome.ious[ENDING].min() > 0.75


@pytest.mark.parametrize("settings", [{}, {"keyframe_interval": 10}])
def test_no_mask_crosses_a_cut_onto_a_lookalike(watch, settings):
    outcome = watch("cut", **settings)
    after = outcome.areas[:, 1] > 0
    assert outcome.shown == [{2} if is_after else {1} for is_after in after]


def test_a_newcomer_is_labelled_as_it_appears_and_disturbs_nobody(watch):
    outcome = watch("entrance")
    assert outcome.missed_after_entrance(1) <= 1
    assert (outcome.ids[:, 0] == 1).all() and outcome.ious[:, 0].min() > 0.8
    assert set().union(*outcome.shown) == {1, 2}


def test_a_backward_stride_spares_the_network_and_keeps_the_masks(watch, monkeypatch):
    runs, outcomes = [], []
    for stride in (1, 2):
        config = replace(
            PRESETS[Preset.BALANCED],
            backward_stride=stride,
            backward_only_on_drift=False,
            max_iou_loss=0,
        )
        monkeypatch.setitem(PRESETS, Preset.BALANCED, config)
        with spy_on_network() as advance:
            outcomes.append(watch("entrance"))
        runs.append(advance.call_count - len(outcomes[-1].shown))  # less those made forward
    assert runs[1] < 0.7 * runs[0]
    assert outcomes[1].shown == outcomes[0].shown
    assert (outcomes[1].ious > outcomes[0].ious - 0.05).all()


def test_a_crowd_stays_apart_and_makes_no_parts_or_groups(watch):
    def crowd(rng, props):
        person = footage.cut_out("person", cv2.resize(data.astronaut()[:, 20:380], (140, 200)))
        walks = [(person, np.linspace(x, x + 30, 12)) for x in (150, 260, 370, 480)]
        return stories.film(rng, stories.Shot(props.backdrops[0], walks))

    outcome = watch(crowd, ["person"])
    assert all(shown == set(outcome.ids[0]) == {1, 2, 3, 4} for shown in outcome.shown)
    assert (outcome.ids == outcome.ids[0]).all()


def test_a_rider_and_its_mount_stay_apart(new_segmenter):
    photo = cv2.resize(data.stereo_motorcycle()[0], (427, 288), interpolation=cv2.INTER_AREA)
    frames, truth = [footage.backdrop(n) for n in range(8)], None
    for number, image in enumerate(frames):
        image[:, 30 + 2 * number :][:, :427] = photo
        truth = footage.paste(image, data.chelsea(), 200 + 2 * number, (66, 44))
    last = list(new_segmenter(["cat", "motorcycle"]).segment(frames))[-1]
    masks = {t.label: footage.pixels(m) for t, m in zip(last.tracks, last.masks, strict=True)}
    assert len(last.masks) == 2 and footage.iou(masks["cat"], truth) > 0.8
    assert masks["motorcycle"].sum() > 1.3 * truth.sum()
    assert not (masks["cat"] & masks["motorcycle"]).any()


def test_a_flash_breaks_no_id(watch):
    def flashed(rng, props):
        walks = [(props.actors[0], np.linspace(250, 350, 40))]
        for frame, truth in stories.film(rng, stories.Shot(props.backdrops[0], walks)):
            if frame.index == 15:
                frame.image[:] = 255
            yield frame, truth

    outcome = watch(flashed)
    assert outcome.shown == [{1}] * 15 + [set()] + [{1}] * 24


def test_a_lookalike_that_enters_after_another_has_left_is_new(watch):
    def procession(rng, props):
        path = np.linspace(-100, 740, 30)
        paths = np.hstack([path, 0 * path + 740]), np.hstack([0 * path - 100, path])
        return stories.film(
            rng, stories.Shot(props.backdrops[0], [(props.actors[0], p) for p in paths])
        )

    outcome = watch(procession)
    assert [outcome.usual_id(actor, np.s_[:]) for actor in (0, 1)] == [1, 2]


def test_a_visitor_between_two_scheduled_keyframes_is_found(new_segmenter):
    frames, truth = footage.cat_walk([-200, *range(-60, 660, 40), -200, -200, -200])
    for frame, mask in zip(frames, truth, strict=True):
        frame.image[~mask] = footage.backdrop(0)[~mask]
    assert not truth[0].any() and not truth[-3].any() and len(frames) == 22
    results = list(new_segmenter(["cat"]).segment(frames))
    assert {track.id for result in results for track in result.tracks} == {1}
    assert all(
        footage.iou(footage.pixels(results[n].masks[0]), truth[n]) > 0.7 for n in range(6, 13)
    )


def test_at_one_frame_a_second_a_visit_is_labelled_on_its_own_frames(new_segmenter):
    frames, truth = footage.cat_walk([-200, -200, 150, 230, 310, -200])
    results = new_segmenter(["cat"]).segment([frame.image for frame in frames], frame_rate=1)
    assert [[track.id for track in result.tracks] for result in results] == [
        [1] * bool(m.any()) for m in truth
    ]


def test_at_240_frames_a_second_the_models_run_as_often_as_at_24(new_segmenter):
    frames, truth = footage.cat_walk(range(150, 294))
    with spy_on_network() as advance:
        results = list(new_segmenter(["cat"]).segment([f.image for f in frames], frame_rate=240))
    assert sum(result.is_keyframe for result in results) == 2 and advance.call_count <= 20
    ious = (footage.iou(footage.pixels(r.masks[0]), m) for r, m in zip(results, truth, strict=True))
    assert min(ious) > 0.85


def test_a_switch_to_infrared_breaks_no_id(watch):
    def switch(rng, props):
        walks = [(props.actors[0], np.linspace(250, 350, 36))]
        for frame, truth in stories.film(rng, stories.Shot(props.backdrops[0], walks)):
            if frame.index >= 15:
                frame.image[:] = 0.6 * frame.image.mean(2, keepdims=True)
            yield frame, truth

    assert watch(switch).shown == [{1}] * 36


def test_shots_of_one_frame_each_keep_their_objects(new_segmenter):
    cat = footage.cat_walk([250])[0][0].image
    cup, person = (
        footage.still(photo, [0])[0].image for photo in (data.coffee(), data.astronaut())
    )
    results = new_segmenter(["cat", "cup", "person"]).segment([cat, cup, person])
    assert [{track.label for track in result.tracks} for result in results] == [
        {"cat"},
        {"cup"},
        {"person"},
    ]
