"""The features from which the `crop` classifier judges a box again, on a zoomed crop."""

import math
from dataclasses import dataclass

import numpy as np

from ovseg_cli.core.geometry import box_ious, centre_of, crop, size_of, to_window
from ovseg_cli.core.probability import logit
from ovseg_cli.detection.calibration import compute_match_features
from ovseg_cli.detection.protocol import Detection
from ovseg_cli.detection.vocabulary import Matches, Vocabulary
from ovseg_cli.models.detector import PATCH, DetectorNetwork

OBJECT_SIDE = 128  # the box's longer side in the network's input; the margin is half of it


@dataclass(frozen=True)
class CropEvidence:
    matches: Matches
    patch: int  # the one that best repeats the detection
    features: dict[str, np.ndarray]


def examine_crop(
    network: DetectorNetwork, vocabulary: Vocabulary, image: np.ndarray, detection: Detection
) -> CropEvidence:
    size_wh, index = np.array(size_of(image)), detection.class_index
    sides = np.maximum((detection.box[2:] - detection.box[:2]) * size_wh, 4)
    extent = np.minimum((sides + sides.max()) / size_wh, 1)
    start = np.clip(centre_of(detection.box) - extent / 2, 0, 1 - extent)
    pixels, window = crop(image, np.hstack([start, start + extent]))
    long_side = PATCH * min(8, math.ceil(OBJECT_SIDE / PATCH * max(pixels.shape) / sides.max()))
    matches = Matches(network.propose(pixels, long_side), vocabulary)
    ious = box_ious(to_window(detection.box, window)[None], matches.proposals.boxes)[0]
    logits = matches.class_logits[:, index]
    patch = int((logits + 4 * np.log(ious + 1e-3)).argmax())
    own = compute_match_features(matches, index, np.array([patch]))
    features = own | {
        "prior_logit": logit(detection.probability),
        "prior_runner_up": np.log(detection.runner_up[1] + 1e-6 if detection.runner_up else 1),
        "iou": ious[patch],
        "best_iou": ious.max(),
        "logit_gap": logits.max() - logits[patch],
        "best_patch_iou": ious[logits.argmax()],
        "overlap_margin": logits[patch]
        - matches.background_logits[ious >= min(0.5, ious[patch])].max(),
        "similarity": matches.proposals.embeddings[patch] @ detection.embedding,
        "log_pixels": np.log(sides.max()),
        "log_extent": np.log(extent.max()),
    }
    return CropEvidence(matches, patch, features)
