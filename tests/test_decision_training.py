"""Fitting the engine's classifiers, on two real photos."""

import json

import cv2
import footage
import numpy as np
import pytest
import torch
from pycocotools import mask as coco

from ovseg_cli.core.probability import sigmoid
from ovseg_cli.models.classifier import Classifier, load_classifier
from ovseg_cli.training.decisions.boxes import judge_boxes
from ovseg_cli.training.decisions.perceptron import fit_classifier, save_classifier
from ovseg_cli.training.decisions.photos import LabelledImage, PhotoSet
from ovseg_cli.training.decisions.rows import RowMaker, join_rows


def name_columns(inputs):
    return {f"{index:02}": column for index, column in enumerate(inputs.T)}


def test_a_fitted_classifier_recovers_nonlinear_probabilities(tmp_path):
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-2, 2, (20_000, 2)).astype(np.float32)
    expected = sigmoid(2 * inputs[:, 0] * inputs[:, 1])
    targets = rng.random(len(inputs)) < expected
    classifier = fit_classifier(inputs, targets, hidden_size=16, penalty=1e-5, step_count=1500)
    save_classifier(classifier, tmp_path / "xor.safetensors")
    logits = Classifier.load(tmp_path / "xor.safetensors").predict_logits(name_columns(inputs))
    assert np.abs(sigmoid(logits) - expected).mean() < 0.04


def test_a_duplicate_is_false_and_a_box_in_a_crowd_is_not_judged():
    boxes = np.array([[0, 0, 0.2, 0.2], [0.5, 0.5, 1, 1]])
    sample = LabelledImage(None, boxes, np.array(["cat", "cat"]), np.array([False, True]), None)
    detected = np.array([boxes[0], boxes[0], [0.6, 0.6, 0.7, 0.7]])
    np.testing.assert_array_equal(judge_boxes(detected, "cat", sample), [1, 0, np.nan])


@pytest.fixture(scope="module")
def row_maker(models, tmp_path_factory):
    directory = tmp_path_factory.mktemp("photos")
    (directory / "images").mkdir()
    images, annotations = [], []
    for index, (frame, mask) in enumerate(zip(*footage.cat_walk([200, 300]), strict=True)):
        cv2.imwrite(directory / f"images/{index}.jpg", frame.image[..., ::-1])
        shape = coco.encode(np.asfortranarray(mask, np.uint8))
        box, shape["counts"] = coco.toBbox(shape).tolist(), shape["counts"].decode()
        images.append({"id": index, "file_name": f"{index}.jpg"})
        annotations.append(
            {"image_id": index, "category_id": 1, "iscrowd": 0, "bbox": box, "segmentation": shape}
        )
    document = {
        "categories": [{"id": 1, "name": "cat"}],
        "images": images,
        "annotations": annotations,
    }
    (directory / "instances.json").write_text(json.dumps(document))
    return RowMaker(PhotoSet(directory), "cpu")


@pytest.mark.parametrize(("step", "seed"), [("box", 5), ("crop", 0), ("track", 0), ("link", 1)])
def test_new_rows_fit_the_shipped_classifiers(row_maker, step, seed):
    for name, parts in row_maker.make_rows(step, seed).items():
        inputs, targets = join_rows(parts)
        probabilities = sigmoid(load_classifier(name).predict_logits(name_columns(inputs)))
        assert probabilities[targets == 1].mean() > 0.5
        assert probabilities[targets == 0].sum() <= 0.2 * (targets == 0).sum()
