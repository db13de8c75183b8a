"""What tracking needs of a detector. Nothing downstream knows a model's raw scale."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

EMBEDDING_SIZE = 512


@dataclass(frozen=True, eq=False)
class Detection:
    box: np.ndarray  # left, top, right, bottom, in fractions of the image
    class_index: int
    probability: float  # that the box is a distinct object of the class
    embedding: np.ndarray  # unit length, or zero if the detector has none
    # The next best name, and its match as a fraction of the class's.
    runner_up: tuple[str, float] | None = None


class Detector(Protocol):
    @property
    def class_names(self) -> tuple[str, ...]:
        """In the order of `Detection.class_index`."""

    @property
    def class_embeddings(self) -> np.ndarray:
        """(classes, EMBEDDING_SIZE); zero for a class that has none."""

    def detect(self, image: np.ndarray) -> list[Detection]:
        """Return the objects in an RGB image, most probable first."""

    def verify(self, image: np.ndarray, detection: Detection) -> float:
        """Return the detection's probability after a closer examination."""
