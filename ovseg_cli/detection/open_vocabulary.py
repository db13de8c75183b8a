"""The built-in `Detector`: OWL-ViT, calibrated, on the whole image and on tiles."""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from ovseg_cli.core.geometry import box_areas, crop, from_window, suppress_duplicates
from ovseg_cli.core.masks import WHOLE_FRAME
from ovseg_cli.core.probability import sigmoid
from ovseg_cli.core.settings import (
    MIN_PROBABILITY,
    SAME_OBJECT_IOU,
    START_PROBABILITY,
    PresetConfig,
)
from ovseg_cli.detection.calibration import MIN_LOGIT, compute_box_features, select_candidates
from ovseg_cli.detection.colors import compute_color_fit
from ovseg_cli.detection.examples import compute_example_probabilities, embed_example
from ovseg_cli.detection.protocol import Detection
from ovseg_cli.detection.tiling import is_small, is_whole_in_tile, select_tiles
from ovseg_cli.detection.verification import examine_crop
from ovseg_cli.detection.vocabulary import Matches, Vocabulary
from ovseg_cli.models.classifier import load_classifier
from ovseg_cli.models.detector import FULL_SIDE, DetectorNetwork

MAX_CALIBRATED_CLASSES = 32  # in one image, so that a large vocabulary costs little
DETAILED_IMAGE_SIDE, LARGE_IMAGE_SIDE = 1.5 * FULL_SIDE, 3 * FULL_SIDE


class OpenVocabularyDetector:
    def __init__(
        self, network: DetectorNetwork, vocabulary: Vocabulary, config: PresetConfig
    ) -> None:
        self.network, self._vocabulary, self._config = network, vocabulary, config
        self.class_names, self.class_embeddings = vocabulary.names, vocabulary.class_embeddings
        self._examples = {
            index: np.stack([embed_example(e, network, vocabulary.background) for e in c.examples])
            for index, c in enumerate(vocabulary.classes)
            if c.examples
        }

    def detect(self, image: np.ndarray) -> list[Detection]:
        detections: list[Detection] = []
        queue = [(np.inf, WHOLE_FRAME)]
        # Four times the pixels hide smaller objects, and are worth twice the tiles.
        max_tiles = self._config.max_tiles * (1 + (max(image.shape) > LARGE_IMAGE_SIDE))
        for _ in range(1 + max_tiles):
            if not queue:
                break
            pixels, window = crop(image, queue.pop()[1])
            found = self.detect_whole_image(pixels)
            found = [replace(each, box=from_window(each.box, window)) for each in found]
            detections += [each for each in found if is_whole_in_tile(each.box, window)]
            queue = sorted(queue + self._propose_tiles(pixels, window, found), key=itemgetter(0))
        detections.sort(key=lambda detection: -detection.probability)
        boxes = np.reshape([detection.box for detection in detections], (-1, 4))
        return [detections[row] for row in suppress_duplicates(boxes, SAME_OBJECT_IOU)]

    def detect_whole_image(self, image: np.ndarray) -> list[Detection]:
        """Each patch is a candidate for the class that it matches best."""
        matches = Matches(self.network.propose(image), self._vocabulary)
        owners, best_logits = matches.class_logits.argmax(1), matches.class_logits.max(1)
        order = np.argsort(-best_logits, kind="stable")[: (best_logits > MIN_LOGIT).sum()]
        candidates = []
        for index in list(dict.fromkeys(owners[order].tolist()))[:MAX_CALIBRATED_CLASSES]:
            if len(patches := select_candidates(matches, index)):
                features = compute_box_features(matches, index, patches)
                probabilities = sigmoid(load_classifier("box").predict_logits(features))
                pairs = zip(patches, probabilities, strict=True)
                candidates += [(index, patch, p) for patch, p in pairs if owners[patch] == index]
        for index, examples in self._examples.items():
            probabilities = compute_example_probabilities(matches, examples)
            probabilities *= box_areas(matches.proposals.boxes) > 0
            candidates += [(index, patch, p) for patch, p in enumerate(probabilities)]
        # Each class's best is kept however weak, so that a report can say how close it came.
        best_patches = {index: patch for index, patch, _ in sorted(candidates, key=itemgetter(2))}
        detections = (
            Detection(
                matches.proposals.boxes[patch],
                index,
                float(probability)
                * self._compute_color_fit(image, matches.proposals.boxes[patch], index),
                matches.proposals.embeddings[patch].copy(),
                matches.find_runner_up(patch, index) if index not in self._examples else None,
            )
            for index, patch, probability in candidates
            if (probability >= MIN_PROBABILITY or patch == best_patches[index])
            and not matches.is_excluded(patch, index)
        )
        return [detection for detection in detections if detection.probability]

    def verify(self, image: np.ndarray, detection: Detection) -> float:
        if detection.class_index in self._examples:
            return detection.probability  # the classifier knows only matches with text
        evidence = examine_crop(self.network, self._vocabulary, image, detection)
        [probability] = sigmoid(load_classifier("crop").predict_logits(evidence.features))
        if evidence.matches.is_excluded(evidence.patch, detection.class_index):
            return 0
        return float(probability) * self._compute_color_fit(
            image, detection.box, detection.class_index
        )

    def _propose_tiles(
        self, pixels: np.ndarray, window: np.ndarray, detections: list[Detection]
    ) -> list[tuple[float, np.ndarray]]:
        """A tile is divided again only if the network's input has lost some of its detail."""
        reduction, is_whole_image = max(pixels.shape) / DETAILED_IMAGE_SIDE, box_areas(window) == 1
        if reduction <= 1 and not is_whole_image:
            return []
        aspect = pixels.shape[1] / pixels.shape[0]
        if reduction > 1 and is_whole_image:
            detections = self._verify_weak_detections(pixels, detections, aspect)
        min_count = self._config.tile_object_count / max(reduction, 1) ** 2
        return select_tiles(detections, window, aspect, min_count)

    def _verify_weak_detections(
        self, image: np.ndarray, detections: list[Detection], aspect: float
    ) -> list[Detection]:
        """For choosing tiles: a small object in a reduced image may leave only a faint trace."""
        weak = [
            d for d in detections if d.probability < START_PROBABILITY and is_small(d.box, aspect)
        ]
        chosen = sorted(weak, key=lambda each: -each.probability)[: self._config.max_tiles]
        return [
            replace(d, probability=self.verify(image, d)) if d in chosen else d for d in detections
        ]

    def _compute_color_fit(self, image: np.ndarray, box: np.ndarray, class_index: int) -> float:
        by_prompt = self._vocabulary.colors.get(class_index, ())
        return max((compute_color_fit(image, box, colors) for colors in by_prompt), default=1)
