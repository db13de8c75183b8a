"""The aggregator's losses, each with a value for each object."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ovseg_cli.training.network import motion, windows
from ovseg_cli.training.network.motion import Forecast, Location

MARGIN_QUANTILE = 0.93  # the fraction of frames on which a window should hold its whole object
IDENTITY_TEMPERATURE = 0.1


class Truth(NamedTuple):
    """Of each object on one frame, in fractions of it."""

    boxes: Tensor
    centroids: Tensor
    areas: Tensor
    visible: Tensor


def compute_mask_loss(
    logits: Tensor, expected: Tensor, outside: Tensor | float = 0.0
) -> tuple[Tensor, Tensor]:
    """Cross-entropy plus Dice, and the IoU. `outside` is the truth's area beyond the window."""
    axes = (1, 2, 3)
    true_area, probabilities = expected.mean(axes) + outside, logits.sigmoid()
    dice = (2 * (probabilities * expected).mean(axes) + 1e-3) / (
        probabilities.mean(axes) + true_area + 1e-3
    )
    chosen, true = (logits.detach() > 0).float(), (expected > 0.5).float()
    shared = (chosen * true).mean(axes)
    iou = (shared + 1e-6) / (chosen.mean(axes) + true.mean(axes) + outside - shared + 1e-6)
    return compute_cross_entropy(logits, expected).mean(axes) + 1 - dice, iou


def compute_motion_loss(
    last: Location, forecast: Forecast, last_truth: Truth, truth: Truth, cell: Tensor
) -> Tensor:
    """The displacement's error, and a quantile loss on the margin that would have been enough."""
    extents = motion.compute_extents(last.boxes, cell)[:, 0]
    errors = (truth.centroids - last_truth.centroids - forecast.displacements) / cell
    errors = (errors.abs().sum(1) / (0.2 * extents + 0.5)).log1p()
    with torch.no_grad():
        boxes = motion.move_boxes(last.boxes, forecast.displacements)
        boxes = windows.expand_boxes(boxes, motion.BOX_MARGIN * windows.get_sizes(boxes))
        excess = torch.maximum((boxes - truth.boxes)[:, :2], (truth.boxes - boxes)[:, 2:])
        needed = (excess / cell).amax(1).clamp(min=0.02 * extents + 0.3)
        is_reachable = needed < motion.compute_max_margins(extents)
    deficits = needed.log() - last.dynamics[:, motion.VELOCITY + motion.FLOW_WEIGHT].log()
    margin_loss = torch.maximum(MARGIN_QUANTILE * deficits, (MARGIN_QUANTILE - 1) * deficits)
    return truth.visible * is_reachable * (last_truth.visible * errors + margin_loss)


def compute_identity_loss(
    first: Tensor, last: Tensor, is_present: Tensor, is_seen: Tensor
) -> tuple[Tensor, Tensor]:
    """Each `last` embedding must pick its own among `first`. Returns the mean loss and accuracy."""
    logits = last @ first.T / IDENTITY_TEMPERATURE + 100 * (is_present - 1)
    labels = torch.arange(len(logits), device=logits.device)
    loss = functional.cross_entropy(logits, labels, reduction="none")
    return average(loss, is_seen), average((logits.argmax(1) == labels).float(), is_seen)


def compute_cross_entropy(logits: Tensor, expected: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, expected, reduction="none")


def average(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
