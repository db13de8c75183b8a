"""A small perceptron from named features to a logit. It runs in NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from safetensors.numpy import load_file

from ovseg_cli.models.manifest import WEIGHTS

CLASSIFIER_DIRECTORY = WEIGHTS / "classifiers"

Features = Mapping[str, ArrayLike]  # a column for each name; scalars are broadcast


def stack_features(features: Features) -> np.ndarray:
    """Return (rows, features), with columns sorted by name."""
    columns = np.broadcast_arrays(*(np.atleast_1d(features[name]) for name in sorted(features)))
    return np.stack(columns, axis=-1).astype(np.float32)


@dataclass(frozen=True)
class Classifier:
    """A linear model plus one tanh layer. Inputs are clipped to their range in training."""

    tensors: Mapping[str, np.ndarray]

    @classmethod
    def load(cls, path: Path) -> Classifier:
        return cls(load_file(path))

    def predict_logits(self, features: Features) -> np.ndarray:
        tensors = self.tensors
        inputs = np.clip(stack_features(features), tensors["low"], tensors["high"])
        inputs = (inputs - tensors["mean"]) / tensors["deviation"]
        hidden = np.tanh(inputs @ tensors["hidden_weight"] + tensors["hidden_bias"])
        return hidden @ tensors["output_weight"] + inputs @ tensors["skip_weight"] + tensors["bias"]


@cache
def load_classifier(name: str) -> Classifier:
    return Classifier.load(CLASSIFIER_DIRECTORY / f"{name}.safetensors")
