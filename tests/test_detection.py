import cv2
import footage
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from ovseg_cli.core.geometry import box_ious, suppress_duplicates
from ovseg_cli.core.masks import WHOLE_FRAME
from ovseg_cli.core.settings import Preset
from ovseg_cli.detection.colors import ColorCondition, compute_color_fit, parse_colors
from ovseg_cli.detection.protocol import Detection
from ovseg_cli.detection.taxonomy import NounTaxonomy
from ovseg_cli.detection.tiling import is_whole_in_tile, select_tiles


def make_detections(corners, side, probability=0.8):
    return [Detection(np.r_[c, np.add(c, side)], 0, probability, np.zeros(2)) for c in corners]


@given(st.lists(st.tuples(st.floats(0, 0.95), st.floats(0, 0.95)), max_size=20))
def test_tiles_hold_every_likely_small_object(corners):
    detections = make_detections(corners, 0.04)
    tiles = [tile for _, tile in select_tiles(detections, WHOLE_FRAME, 16 / 9, min_count=0.5)]
    assert len(tiles) <= len(corners)
    for found in detections:
        assert any(
            (found.box[:2] >= t[:2] - 1e-6).all() and (found.box[2:] <= t[2:] + 1e-6).all()
            for t in tiles
        )


@pytest.mark.parametrize(("side", "probability"), [(0.3, 0.9), (0.04, 0.05)])
def test_large_or_improbable_objects_call_for_no_tile(side, probability):
    detections = make_detections([(0.1, 0.1), (0.2, 0.2)], side, probability)
    assert select_tiles(detections, WHOLE_FRAME, 16 / 9, min_count=0.5) == []


def test_a_box_is_cut_only_by_a_tiles_inner_sides():
    tile = np.array([0, 0, 0.5, 0.5])
    assert is_whole_in_tile(np.array([0, 0, 0.2, 0.2]), tile)
    assert not is_whole_in_tile(np.array([0.3, 0.1, 0.5, 0.2]), tile)


@given(st.integers(0, 10_000))
def test_suppression_keeps_the_best_of_each_cluster(seed):
    starts = np.random.default_rng(seed).uniform(0, 0.3, (12, 2))
    boxes = np.hstack([starts, starts + 0.4])
    kept, ious = suppress_duplicates(boxes, 0.5), box_ious(boxes, boxes)
    for index in range(len(boxes)):
        assert (index in kept) == all(ious[index, other] <= 0.5 for other in kept if other < index)


def test_a_color_word_is_a_condition_unless_it_is_the_noun_or_names_a_kind():
    expected = {
        "Red_car": [ColorCondition("red", False)],
        "black cat": [ColorCondition("black", False)],
        "man in a blue shirt": [ColorCondition("blue", True)],
        "black and white dog": [ColorCondition("black", True), ColorCondition("white", True)],
        "orange": [],
        "red fox": [],
    }
    taxonomy = NounTaxonomy()
    assert {prompt: parse_colors(prompt, taxonomy) for prompt in expected} == expected


def test_colors_are_read_from_a_real_photo():
    photo, box = data.stereo_motorcycle()[0], np.array([0.45, 0.32, 0.68, 0.52])  # its red tank
    fits = [
        compute_color_fit(photo, box, [ColorCondition(name, False)])
        for name in ("red", "blue", "white")
    ]
    assert fits[0] > 0.9 and max(fits[1:]) < 0.1


def list_labels(segmenter, image):
    return [track.label for track in next(segmenter.segment([image])).tracks]


def test_a_color_filters_lookalikes(new_segmenter):
    image = footage.backdrop(0)
    gray = np.repeat(data.chelsea().mean(2, keepdims=True), 3, 2).astype(np.uint8)
    brown_mask = footage.paste(image, data.chelsea(), 130, (114, 76))
    footage.paste(image, gray, 385, (114, 76))
    assert list_labels(new_segmenter(["cat"]), image) == ["cat", "cat"]
    [mask] = next(new_segmenter(["brown cat"]).segment([image])).masks
    assert footage.iou(footage.pixels(mask), brown_mask) > 0.85
    assert list_labels(new_segmenter(["blue cat"]), image) == []


@pytest.mark.parametrize("preset", [Preset.BALANCED, Preset.BEST])
def test_small_objects_are_found(new_segmenter, preset):
    image = cv2.resize(footage.backdrop(0), (1920, 1080))
    boxes = (500, 300, 160, 106), (760, 420, 120, 80), (300, 480, 105, 70)
    for left, top, width, height in boxes:
        image[top:, left:][:height, :width] = cv2.resize(
            data.chelsea(), (width, height), interpolation=cv2.INTER_AREA
        )
    masks = next(new_segmenter(["cat"], preset=preset).segment([image])).masks
    np.testing.assert_allclose(sorted(mask.box for mask in masks), sorted(boxes), atol=8)


def test_verification_raises_an_object_and_lowers_background(new_segmenter):
    detector = new_segmenter(["cat"]).keyframe_models.detector
    image, prior = footage.cat_walk([150])[0][0].image, 0.5
    cat, *_ = detector.detect(image)
    on_cat, on_grass = (
        detector.verify(image, Detection(box, 0, prior, cat.embedding))
        for box in (cat.box, np.array([0.7, 0.3, 0.9, 0.7]))
    )
    assert on_grass < prior < on_cat - 0.2
