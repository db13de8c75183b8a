"""One network with its optimizer, taking a step at a time."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from ovseg_cli.training.batches import Batch
from ovseg_cli.training.network.aggregator import Aggregator
from ovseg_cli.training.network.parts import Parts
from ovseg_cli.training.optimizer import Optimizer
from ovseg_cli.training.unroll import unroll

_EAGER_STEPS = 2  # of each side: cuDNN picks its algorithms, which it cannot do while recorded


class Trainer:
    def __init__(self, network: Aggregator, device: torch.device) -> None:
        # Evaluation mode keeps the backbone's published statistics; nothing else reads it.
        self.network = network.to(device).eval()
        self.steps_done = 0
        self._optimizer = Optimizer(self.network, device)
        self._step_counts = Counter[int]()
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Batch, Tensor]] = {}
        self._stream = torch.cuda.Stream() if device.type == "cuda" else None

    @classmethod
    def from_state(cls, saved: dict[str, Any], device: torch.device) -> Trainer:
        trainer = cls(Aggregator(Parts(**saved["parts"])), device)
        # A checkpoint of version 1 lacks some layers, so its optimizer's state does not fit.
        if trainer.network.load_weights(saved["network"]):
            trainer._optimizer.load_state_dict(saved["optimiser"])
        trainer.steps_done = saved["steps_done"]
        return trainer

    def state(self) -> dict[str, Any]:
        return {
            "parts": asdict(self.network.parts),
            "network": self.network.state_dict(),
            "optimiser": self._optimizer.state_dict(),
            "steps_done": self.steps_done,
        }

    def step(self, batch: Batch, side: int, rate: float) -> Tensor:
        """Returns the batch's `Scores` as one tensor."""
        self._optimizer.set_rate(rate)
        self.steps_done += 1
        self._step_counts[side] += 1
        if self._stream is None:
            return self._train_batch(batch, side)
        if self._step_counts[side] <= _EAGER_STEPS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                scores = self._train_batch(batch, side)
            torch.cuda.synchronize()
            return scores
        # The unrolled network is thousands of tiny kernels, which Python cannot launch fast enough.
        if side not in self._graphs:
            self._graphs[side] = self._record(batch, side)
        graph, inputs, scores = self._graphs[side]
        for recorded, part in zip(inputs, batch, strict=True):
            recorded.copy_(part)
        graph.replay()
        return scores.clone()

    def _record(self, batch: Batch, side: int) -> tuple[torch.cuda.CUDAGraph, Batch, Tensor]:
        graph, inputs = torch.cuda.CUDAGraph(), Batch(*(part.clone() for part in batch))
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="relaxed"):
            scores = self._train_batch(inputs, side)
        return graph, inputs, scores

    def _train_batch(self, batch: Batch, side: int) -> Tensor:
        scores = unroll(self.network, batch, side)
        self._optimizer.step(scores.loss)
        return torch.stack(scores).detach()
