"""A picture of an object as a query, for things that have no good name."""

import numpy as np

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.geometry import box_ious, resize, size_of
from ovseg_cli.core.probability import sigmoid
from ovseg_cli.detection.queries import Example
from ovseg_cli.detection.vocabulary import Matches
from ovseg_cli.models.detector import DetectorNetwork
from ovseg_cli.video.image_reader import read_image

CANVAS = 512  # the example fills half of it, since the detector is poor at frame-filling objects
GREY = 124
# One object's embeddings have a cosine of 0.65 to 0.95 from frame to frame, and those of
# different things mostly under 0.6.
LIKENESS_MIDPOINT, LIKENESS_SPREAD = 0.68, 0.04
EVEN_ODDS_SCORE = 0.15


def crop_example(example: Example) -> np.ndarray:
    image = read_image(example.image)
    if example.box_xywh is None:
        return image
    (left, top, width, height), size_wh = example.box_xywh, size_of(image)
    if (
        min(left, top, width - 1, height - 1, *np.subtract(size_wh, (left + width, top + height)))
        < 0
    ):
        raise OvsegError(
            f"the box {left},{top},{width},{height} (X,Y,WIDTH,HEIGHT) does not lie within "
            f"{example.image}, which is {size_wh[0]}×{size_wh[1]}"
        )
    return image[top : top + height, left : left + width]


def embed_example(example: Example, network: DetectorNetwork, background: np.ndarray) -> np.ndarray:
    """The embedding of the clearest object that fills most of the picture."""
    picture = crop_example(example)
    size = np.maximum(np.array(size_of(picture)) * (CANVAS // 2) // max(picture.shape[:2]), 1)
    start = (CANVAS - size) // 2
    canvas = np.full((CANVAS, CANVAS, 3), GREY, np.uint8)
    canvas[start[1] :, start[0] :][: size[1], : size[0]] = resize(picture, (size[0], size[1]))
    proposals = network.propose(canvas, CANVAS)
    fit = box_ious(proposals.boxes, np.hstack([start, start + size])[None] / CANVAS)[:, 0]
    objectness = proposals.compute_scores(background).max(1)
    return proposals.embeddings[(fit * objectness).argmax()]


def compute_example_probabilities(matches: Matches, examples: np.ndarray) -> np.ndarray:
    """For each patch, given unit embeddings (N, 512). It is a formula, and not calibrated.

    The network's own logit is made for text, and is high for any image embedding.
    """
    cosines = (matches.proposals.embeddings @ examples.T).max(1)
    objectness = sigmoid(matches.background_logits.max(1))
    scores = np.sqrt(objectness) * sigmoid((cosines - LIKENESS_MIDPOINT) / LIKENESS_SPREAD)
    return scores**2 / (scores**2 + EVEN_ODDS_SCORE**2)
