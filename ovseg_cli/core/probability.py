"""Conversions between probabilities and logits."""

import numpy as np
from numpy.typing import ArrayLike


def sigmoid(logits: ArrayLike) -> np.ndarray:
    return 1 / (1 + np.exp(-np.maximum(logits, -80)))


def logit(probabilities: ArrayLike) -> np.ndarray:
    clipped = np.clip(probabilities, 1e-4, 1 - 1e-4)
    return np.log(clipped / (1 - clipped))
