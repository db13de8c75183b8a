"""One training run in its folder: starting or resuming, checkpoints, and the exported result."""

import copy
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from ovseg_cli.core.atomic import write_atomically
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.files import file_digest
from ovseg_cli.training import fit
from ovseg_cli.training.export import export
from ovseg_cli.training.network.aggregator import Aggregator
from ovseg_cli.training.network.parts import Parts
from ovseg_cli.training.pack import Pack
from ovseg_cli.training.pack_reader import PackReader
from ovseg_cli.training.recipe import Recipe
from ovseg_cli.training.selection import BestNetwork
from ovseg_cli.training.trainable import create_network, load_network, save_network
from ovseg_cli.training.trainer import Trainer

CHECKPOINT_VERSION = 2
CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class Status:
    steps_done: int
    loss: float
    iou: float


class TrainingRun:
    def __init__(self, folder: Path, pack: Pack, recipe: Recipe, start: Path | Parts) -> None:
        """`start` is a network's weights, or the parts of a new one."""
        self.device, self._recipe = fit.select_device(), recipe
        self.onnx_path = folder / "aggregator.onnx"
        self.weights_path = folder / "aggregator.safetensors"
        self._checkpoint = folder / "checkpoint.pt"
        self._identity = {
            "version": CHECKPOINT_VERSION,
            "pack": file_digest(pack.folder / "index.json", pack.folder / "vectors.npz"),
            "start": file_digest(start) if isinstance(start, Path) else asdict(start),
            **{name: value for name, value in asdict(recipe).items() if name != "steps"},
        }
        saved = self._read_checkpoint() if self._checkpoint.exists() else {}
        self.trainer = (
            Trainer.from_state(saved["learner"], self.device) if saved else self._begin(start)
        )
        self._pack_reader = PackReader(pack)
        self.has_validation_split = fit.has_validation_split(pack.items)
        batch_count = 1 if self.device.type == "cpu" else 8
        batches = fit.load_validation_batches(self._pack_reader, recipe, batch_count, self.device)
        # Scored afresh, because the validation batches depend on the device.
        self.best = BestNetwork(*self._load_best(saved, start), batches)
        if saved and "best" not in saved:
            self.best.consider_candidate(self.trainer.network, self.trainer.steps_done)

    def train(self) -> Iterator[Status]:
        """Saves a checkpoint every minute, and exports the best weights at the end."""
        batches = fit.make_training_batches(
            self._pack_reader, self._pack_reader.pack.items, self._recipe
        )
        saved_at = time.monotonic()
        for loss, iou, _ in fit.fit(self.trainer, batches, self._recipe, self.device):
            if self._recipe.is_validation_step(self.trainer.steps_done):
                self.best.consider_candidate(self.trainer.network, self.trainer.steps_done)
            if time.monotonic() > saved_at + CHECKPOINT_SECONDS:
                self._save()
                saved_at = time.monotonic()
            yield Status(self.trainer.steps_done, loss, iou)
        self._save()
        save_network(self.best.network, self.weights_path)
        export(self.best.network, self.onnx_path)

    def _load_best(self, saved: dict[str, Any], start: Path | Parts) -> tuple[Aggregator, int]:
        """The best network before this process's first step, and the step that produced it."""
        if "best" in saved:
            network = copy.deepcopy(self.trainer.network)
            network.load_weights(saved["best"]["network"])
            return network, saved["best"]["step"]
        if saved and isinstance(start, Path):  # checkpoints of ovseg 0.2.0 have no "best"
            return load_network(start).to(self.device), 0
        return self.trainer.network, self.trainer.steps_done

    def _begin(self, start: Path | Parts) -> Trainer:
        for path in filter(Path.exists, (self.onnx_path, self.weights_path)):
            raise OvsegError(f"{path} would be overwritten: choose another --out")
        if isinstance(start, Path):
            return Trainer(load_network(start), self.device)
        return Trainer(create_network(start, self._recipe.seed), self.device)

    def _read_checkpoint(self) -> dict[str, Any]:
        saved = torch.load(self._checkpoint, map_location=self.device)
        # Version 1 started by default from bundled weights that have since been replaced.
        ignored = {"version", "start"} if saved["run"].get("version") == 1 else set()
        if changed := [
            key
            for key, value in self._identity.items()
            if saved["run"].get(key) != value and key not in ignored
        ]:
            raise OvsegError(
                f"{self._checkpoint} belongs to another run (changed: {', '.join(changed)}): "
                "choose another --out"
            )
        return saved

    def _save(self) -> None:
        best = {"network": self.best.network.state_dict(), "step": self.best.step}
        with write_atomically(self._checkpoint) as partial, partial.open("wb") as file:
            torch.save({"run": self._identity, "learner": self.trainer.state(), "best": best}, file)
