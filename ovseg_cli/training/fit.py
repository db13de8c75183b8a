"""The training loop."""

import time
from collections.abc import Iterator, Sequence

import torch

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.training.batches import SIDES, Batch, Batches
from ovseg_cli.training.network.aggregator import Aggregator
from ovseg_cli.training.pack import Item
from ovseg_cli.training.pack_reader import PackReader, is_validation_item
from ovseg_cli.training.recipe import Recipe
from ovseg_cli.training.scenes import SceneMaker
from ovseg_cli.training.trainer import Trainer
from ovseg_cli.training.unroll import unroll

REPORT_SECONDS = 2
VALIDATION_FRAMES, VALIDATION_CLIPS, VALIDATION_SEED = 13, 8, 2**31


def select_device() -> torch.device:
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if torch.cuda.is_available() else "highest")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def make_training_batches(
    pack_reader: PackReader, items: Sequence[Item], recipe: Recipe
) -> Batches:
    kept = [item for item in items if not is_validation_item(item)] or items
    maker = SceneMaker(pack_reader, kept, recipe.frames, (recipe.width, recipe.height))
    return Batches(maker.make, recipe.clips, recipe.seed)


def has_validation_split(items: Sequence[Item]) -> bool:
    return 0 < sum(map(is_validation_item, items)) < len(items)


def load_validation_batches(
    pack_reader: PackReader, recipe: Recipe, count: int, device: torch.device
) -> list[Batch]:
    """Fixed scenes for validation, from the training files if the pack has no validation split."""
    validation_items = [item for item in pack_reader.pack.items if is_validation_item(item)]
    items = validation_items or pack_reader.pack.items
    maker = SceneMaker(pack_reader, items, VALIDATION_FRAMES, (recipe.width, recipe.height))
    return list(
        Batches(maker.make_plain, VALIDATION_CLIPS, VALIDATION_SEED).load(range(count), device)
    )


@torch.no_grad()
def evaluate_network(network: Aggregator, batches: Sequence[Batch]) -> list[float]:
    """The mean of each of `Scores`, over the batches and the crop sides."""
    scores = [torch.stack(unroll(network, batch, side)) for batch in batches for side in SIDES]
    return torch.stack(scores).mean(0).tolist()


def fit(
    trainer: Trainer, batches: Batches, recipe: Recipe, device: torch.device
) -> Iterator[list[float]]:
    """Train to the recipe's last step, yielding the recent mean `Scores` every few seconds.

    It also yields at each of the recipe's validation steps.
    """
    recent, due = [], time.monotonic() + REPORT_SECONDS
    for batch, side in batches.load_steps(range(trainer.steps_done, recipe.steps), device):
        recent.append(trainer.step(batch, side, recipe.compute_rate(trainer.steps_done)))
        if time.monotonic() > due or recipe.is_validation_step(trainer.steps_done):
            scores = torch.stack(recent).mean(0)
            if not scores.isfinite().all():
                raise OvsegError("training diverged: start again with a lower rate")
            yield scores.tolist()
            recent, due = [], time.monotonic() + REPORT_SECONDS
