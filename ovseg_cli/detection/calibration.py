"""The features from which the `box` classifier turns a raw match into a probability.

Raw scores rank well within an image and mean little between images, so most features compare a box
with its image's other boxes or with the background names. None depends on the other classes.
"""

import numpy as np

from ovseg_cli.core.geometry import box_areas, box_intersections, box_ious, suppress_duplicates
from ovseg_cli.core.probability import sigmoid
from ovseg_cli.detection.vocabulary import Matches

# These bound the work. A change needs the classifiers fitted again.
MIN_LOGIT, MAX_CANDIDATES, DUPLICATE_IOU = -5.5, 200, 0.7


def select_candidates(matches: Matches, class_index: int) -> np.ndarray:
    """Return the indices of the patches worth calibrating for the class, strongest first."""
    logits, boxes = matches.class_logits[:, class_index], matches.proposals.boxes
    order = np.argsort(-logits, kind="stable")[:MAX_CANDIDATES]
    order = order[(logits[order] > MIN_LOGIT) & (box_areas(boxes[order]) > 0)]
    return order[suppress_duplicates(boxes[order], DUPLICATE_IOU)]


def compute_match_features(
    matches: Matches, class_index: int, patches: np.ndarray
) -> dict[str, np.ndarray]:
    """How well each patch matches the class, and the names that compete with it."""
    vocabulary, background = matches.vocabulary, matches.background_logits[patches]
    logits = matches.class_logits[patches, class_index]
    is_related = vocabulary.is_related[class_index]
    # A poodle's box matches "dog" best, which speaks for it against "sheep".
    support = np.maximum(logits, background[:, is_related].max(1, initial=-np.inf))
    # The detector is poor at telling one kind of bird, say, from the next.
    unrelated = (background - np.log(2) * vocabulary.is_sibling[class_index])[:, ~is_related]
    best_unrelated = unrelated.max(1, initial=-30)
    return {
        "logit": logits,
        "cosine": matches.class_cosines[patches, class_index],
        "scale": matches.proposals.scales[patches, 0],
        "related_gain": support - logits,
        "margin": support - best_unrelated,
        "log_softmax": -np.log1p(np.exp(np.minimum(unrelated - support[:, None], 30)).sum(1)),
        "log_name_rank": np.log1p((unrelated > support[:, None]).sum(1)),
    }


def compute_box_features(
    matches: Matches, class_index: int, patches: np.ndarray
) -> dict[str, np.ndarray]:
    """`patches` come from `select_candidates`, and are not empty."""
    proposals, features = matches.proposals, compute_match_features(matches, class_index, patches)
    boxes, logits, margins = proposals.boxes[patches], features["logit"], features["margin"]
    scores, areas = sigmoid(matches.class_logits[:, class_index]), box_areas(boxes)
    is_stronger = np.tri(len(patches), k=-1, dtype=bool)
    containment = box_intersections(boxes, boxes) / areas[:, None]  # of the row, in the column
    ious, all_ious = box_ious(boxes, boxes) * is_stronger, box_ious(boxes, proposals.boxes)
    inside = containment * is_stronger
    is_unrelated = ~matches.vocabulary.is_related[class_index]
    competition = matches.background_logits[:, is_unrelated].max(1, initial=-30)
    sides = (boxes[:, 2:] - boxes[:, :2]) * proposals.size_wh
    similarities = proposals.embeddings[patches] @ proposals.embeddings[patches[:5]].T
    return features | {
        "best_logit": logits[0],
        "best_margin": margins[0],
        "top_margin": margins[:5].mean(),
        "logit_gap": logits[0] - logits,
        "log_score_sum": np.log(scores.sum()),
        "log_rank": np.log1p(np.arange(len(patches))),
        "log_winner_count": np.log1p((margins > 0).sum()),
        "image_best_logit": matches.background_logits.max(),
        "best_similarity": similarities[:, 0],
        "top_similarity": similarities.mean(1),
        "stronger_iou": ious.max(1),
        "stronger_iou_gap": (logits[ious.argmax(1)] - logits) * ious.max(1),
        "inside_stronger": inside.max(1),
        "inside_stronger_gap": (logits[inside.argmax(1)] - logits) * inside.max(1),
        "covers_stronger": np.log1p(((containment.T * is_stronger) ** 4).sum(1)),
        "covers_weaker": np.log1p(
            (containment.T**4 * is_stronger.T) @ np.exp(logits) / np.exp(logits)
        ),
        "log_overlap_support": np.log(all_ious**2 @ scores) - logits,
        "overlap_margin": logits - np.where(all_ious > 0.5, competition, -30).max(1),
        "log_size": np.log(sides.prod(1)) / 2,
        "elongation": np.abs(np.log(sides[:, 0] / sides[:, 1])),
        "log_area_ratio": np.log(areas / np.median(areas[:5])),
        "border_count": ((boxes < 0.01) | (boxes > 0.99)).sum(1),
    }
