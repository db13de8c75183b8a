"""Fitting a `Classifier`."""

from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from torch.nn import functional

from ovseg_cli.core.atomic import write_atomically
from ovseg_cli.models.classifier import Classifier

BATCH_SIZE = 1024


def fit_classifier(
    inputs: np.ndarray,
    targets: np.ndarray,
    *,
    hidden_size: int,
    penalty: float,
    step_count: int = 8000,
) -> Classifier:
    """Minimize cross-entropy on `inputs` (rows, features), plus `penalty` on the tanh layer."""
    low, high = np.quantile(inputs, [0.001, 0.999], axis=0).astype(np.float32)
    inputs = inputs.clip(low, high)
    mean, deviation = inputs.mean(0), inputs.std(0) + 1e-6
    rows, labels = torch.tensor((inputs - mean) / deviation), torch.tensor(targets).float()
    generator, width = torch.Generator().manual_seed(0), rows.shape[1]
    weights = {
        "hidden_weight": torch.randn(width, hidden_size, generator=generator) / width**0.5,
        "hidden_bias": torch.zeros(hidden_size),
        "output_weight": torch.zeros(hidden_size),
        "skip_weight": torch.zeros(width),
        "bias": labels.mean().logit()[None],
    }
    optimizer = torch.optim.Adam([tensor.requires_grad_() for tensor in weights.values()])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=step_count)
    for _ in range(step_count):
        batch = torch.randint(len(rows), [BATCH_SIZE], generator=generator)
        hidden = torch.tanh(rows[batch] @ weights["hidden_weight"] + weights["hidden_bias"])
        logits = hidden @ weights["output_weight"] + rows[batch] @ weights["skip_weight"]
        loss = functional.binary_cross_entropy_with_logits(logits + weights["bias"], labels[batch])
        norm = sum(value.square().sum() for name, value in weights.items() if "weight" in name)
        optimizer.zero_grad()
        (loss + penalty * norm).backward()
        optimizer.step()
        schedule.step()
    arrays = {name: tensor.detach().numpy() for name, tensor in weights.items()}
    return Classifier(arrays | {"low": low, "high": high, "mean": mean, "deviation": deviation})


def save_classifier(classifier: Classifier, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as partial:
        save_file(dict(classifier.tensors), partial)
