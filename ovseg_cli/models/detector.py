"""OWL-ViT's image half: a box and an embedding for every patch of a frame."""

from dataclasses import dataclass

import cv2
import numpy as np
from onnxruntime import InferenceSession

from ovseg_cli.core.geometry import resize
from ovseg_cli.core.probability import sigmoid

FULL_SIDE = 768
PATCH = 32


@dataclass(frozen=True)
class Proposals:
    """Knows no classes: text enters only as cosines, so a large vocabulary is nearly free."""

    boxes: np.ndarray  # (patches, 4)
    embeddings: np.ndarray  # (patches, 512), unit length
    shifts: np.ndarray  # (patches, 1)
    scales: np.ndarray  # (patches, 1)
    size_wh: tuple[int, int]  # of the network's input

    def compute_logits(self, cosines: np.ndarray) -> np.ndarray:
        """`cosines` (patches, names) are those of `embeddings` with text embeddings."""
        return (cosines + self.shifts) * self.scales

    def compute_scores(self, queries: np.ndarray) -> np.ndarray:
        """Text embeddings (names, 512) to raw, uncalibrated scores (patches, names)."""
        return sigmoid(self.compute_logits(self.embeddings @ queries.T))


class DetectorNetwork:
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def propose(self, image: np.ndarray, long_side: int = FULL_SIDE) -> Proposals:
        """`image` is (H, W, 3) RGB. Its shape is kept, so a wide frame costs less than a square."""
        patches = np.array(image.shape[1::-1]) / max(image.shape[:2]) * long_side / PATCH
        width, height = (PATCH * max(1, round(count)) for count in patches)
        # The network is sensitive to blur: linear enlargement costs up to 6 box AP.
        resized = resize(image, (width, height), cv2.INTER_LANCZOS4)
        boxes, embeddings, shifts, scales = self.session.run(None, {"image": resized})
        centres, halves = boxes[:, :2], boxes[:, 2:] / 2
        corners = np.hstack([centres - halves, centres + halves]) * FULL_SIDE
        boxes = np.clip(corners / [width, height, width, height], 0, 1)
        return Proposals(boxes, embeddings, shifts, scales, (width, height))
