"""What the masker's two halves share when they learn: the marking, and the descent."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from ovseg_cli.core.atomic import write_atomically
from ovseg_cli.core.masks import SoftMask, blend
from ovseg_cli.models.masker import Prompt, decoder_inputs
from ovseg_cli.tracking.mask_selection import ScoredMask
from ovseg_cli.training.masker.exercises import as_if_carried, prompt_for
from ovseg_cli.training.slow.sam_decoder import DecoderGraph

WARM_UP_STEPS = 20
REFINED_SHARE, SAME_READING_SHARE = 0.25, 0.7
SURE_QUALITY = 0.92  # a teacher's outline that it rates lower is taken to be partly wrong


def descend(
    rates: Mapping[Tensor, float], next_loss: Callable[[], Tensor], steps: int
) -> Iterator[float]:
    """Yields each step's loss."""
    groups = [{"params": [tensor], "lr": rate} for tensor, rate in rates.items()]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / WARM_UP_STEPS, 1, 1.5 * (1 - step / steps))
    )
    for _ in range(steps):
        (loss := next_loss()).backward()
        torch.nn.utils.clip_grad_norm_(list(rates), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        yield loss.item()


def save_halved(tensors: Mapping[str, Tensor], path: Path) -> None:
    with write_atomically(path) as partial:
        save_file({name: tensor.detach().half() for name, tensor in tensors.items()}, partial)


def attempt(
    decoder: DecoderGraph, maps: dict[str, Any], answer: ScoredMask, rng: np.random.Generator
) -> Tensor:
    """The loss on one object of the teacher's, from a random prompt."""

    def decode(prompt: Prompt) -> tuple[Tensor, Tensor, np.ndarray]:
        feed, window = decoder_inputs(maps, [prompt])
        logits, qualities = decoder(*map(torch.as_tensor, feed.values()))
        return logits[0], qualities[0], window

    prompt = prompt_for(answer.mask, rng)
    logits, qualities, window = decode(prompt)
    loss = _loss(logits, qualities, window, answer, is_ambiguous=prompt.is_one_click)
    if prompt.inside or rng.random() > REFINED_SHARE:
        return loss
    # The tracker's second pass. Its own mask may descend from a wrong reading.
    readings = [SoftMask(reading, window) for reading in logits.detach().numpy()]
    is_right = rng.random() < SAME_READING_SHARE
    carried = as_if_carried(answer.mask if is_right else readings[rng.integers(4)], rng)
    prompt = replace(prompt, prior=blend(readings[int(qualities.argmax())], carried, 0.5))
    return loss + _loss(*decode(prompt), answer, is_ambiguous=False)


def _loss(
    logits: Tensor, qualities: Tensor, window: np.ndarray, answer: ScoredMask, *, is_ambiguous: bool
) -> Tensor:
    """As SAM was trained: of the three other readings, only the nearest has to be right."""
    logits = functional.interpolate(logits[None], scale_factor=2.0, mode="bilinear")[0]
    wanted = torch.from_numpy(answer.mask.resampled(window, np.array(logits.shape[:0:-1])))
    theirs, ours = (2 * wanted).sigmoid().expand_as(logits), logits.sigmoid()
    entropy = functional.binary_cross_entropy_with_logits(logits, theirs, reduction="none")
    dice = (2 * (ours * theirs).sum((1, 2)) + 1) / ((ours**2 + theirs**2).sum((1, 2)) + 1)
    each = entropy.sum((1, 2)) / ((theirs[0] + 0.1).sum() + 10) + 1 - dice
    shared, joint = (logits > 0) & (wanted > 0), (logits > 0) | (wanted > 0)
    ious = shared.sum((1, 2)) / joint.sum((1, 2)).clamp(min=1)
    misjudged = (qualities - ious * min(1, answer.predicted_iou / SURE_QUALITY)).abs().mean()
    return each[1:].min() + misjudged + (0 if is_ambiguous else each[0] + 0.1 * each[1:].mean())
