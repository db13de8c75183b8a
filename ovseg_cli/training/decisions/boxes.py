"""Training rows for the `box` and `crop` classifiers, from labelled images."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ovseg_cli.core.geometry import box_areas, box_intersections, box_ious
from ovseg_cli.core.probability import sigmoid
from ovseg_cli.detection.calibration import compute_box_features, select_candidates
from ovseg_cli.detection.protocol import Detection
from ovseg_cli.detection.verification import examine_crop
from ovseg_cli.detection.vocabulary import Matches, Vocabulary
from ovseg_cli.models.classifier import load_classifier, stack_features
from ovseg_cli.models.detector import DetectorNetwork
from ovseg_cli.training.decisions.photos import LabelledImage

MATCH_IOU = 0.5
ABSENT_PER_PRESENT = 2
MIN_CROP_PROBABILITY, CROPS_PER_IMAGE = 0.12, 6


class Rows(NamedTuple):
    inputs: np.ndarray  # (rows, features)
    targets: np.ndarray  # (rows,): 1, 0, or NaN for a row that cannot be judged


def draw_queries(sample: LabelledImage, names: tuple[str, ...], seed: int) -> list[str]:
    """The image's own classes, and twice as many absent ones."""
    present = sorted(set(sample.labels[box_areas(sample.boxes) > 0].tolist()))
    absent = np.random.default_rng(seed).permutation([n for n in names if n not in present])
    return present + absent[: ABSENT_PER_PRESENT * max(len(present), 1)].tolist()


def judge_boxes(boxes: np.ndarray, label: str, sample: LabelledImage) -> np.ndarray:
    """Match `boxes`, best first, with the true ones. Returns 1, 0, or NaN in an ignored region."""
    is_own = sample.labels == label
    ious = box_ious(boxes, sample.boxes[is_own & ~sample.is_ignored])
    ignored_area = box_intersections(boxes, sample.boxes[is_own & sample.is_ignored])
    targets = np.where(ignored_area.max(1, initial=0) > box_areas(boxes) / 2, np.nan, 0)
    for index, row in enumerate(ious):
        if row.max(initial=0) >= MATCH_IOU:
            targets[index], ious[:, row.argmax()] = 1, 0
    return targets


def _iter_candidates(
    matches: Matches, sample: LabelledImage, seed: int
) -> Iterator[tuple[int, np.ndarray, dict[str, np.ndarray], np.ndarray]]:
    """Yield each query's class index, patches, features and targets."""
    names = matches.vocabulary.names
    for name in draw_queries(sample, names, seed):
        if len(patches := select_candidates(matches, index := names.index(name))):
            targets = judge_boxes(matches.proposals.boxes[patches], name, sample)
            yield index, patches, compute_box_features(matches, index, patches), targets


def make_box_rows(
    network: DetectorNetwork, vocabulary: Vocabulary, sample: LabelledImage, seed: int
) -> list[Rows]:
    candidates = _iter_candidates(Matches(network.propose(sample.image), vocabulary), sample, seed)
    return [Rows(stack_features(features), targets) for *_, features, targets in candidates]


def make_crop_rows(
    network: DetectorNetwork, vocabulary: Vocabulary, sample: LabelledImage, seed: int
) -> list[Rows]:
    matches, judged = Matches(network.propose(sample.image), vocabulary), []
    boxes, embeddings = matches.proposals.boxes, matches.proposals.embeddings
    for index, patches, features, targets in _iter_candidates(matches, sample, seed):
        probabilities = sigmoid(load_classifier("box").predict_logits(features))
        for patch, probability, target in zip(patches, probabilities, targets, strict=True):
            if probability >= MIN_CROP_PROBABILITY and not np.isnan(target):
                runner_up = matches.find_runner_up(patch, index)
                detection = Detection(
                    boxes[patch], index, probability, embeddings[patch], runner_up
                )
                judged.append((detection, target))
    chosen = [judged[n] for n in np.random.default_rng(seed).permutation(len(judged))]
    return [
        Rows(
            stack_features(examine_crop(network, vocabulary, sample.image, detection).features),
            np.array([target]),
        )
        for detection, target in chosen[:CROPS_PER_IMAGE]
    ]
