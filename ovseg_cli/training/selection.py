"""Selecting the weights with the highest IoU on the validation scenes."""

import copy
from collections.abc import Sequence

from ovseg_cli.training import fit
from ovseg_cli.training.batches import Batch
from ovseg_cli.training.network.aggregator import Aggregator


class BestNetwork:
    """A copy of the best network so far, with its `step` and validation `iou`."""

    def __init__(self, network: Aggregator, step: int, batches: Sequence[Batch]) -> None:
        self._batches = batches
        self.network, self.step = copy.deepcopy(network), step
        self.iou = self._compute_iou(network)

    def consider_candidate(self, network: Aggregator, step: int) -> None:
        """Keep the weights of `network` if they score higher."""
        iou = self._compute_iou(network)
        if iou > self.iou:
            self.network.load_state_dict(network.state_dict())
            self.step, self.iou = step, iou

    def _compute_iou(self, network: Aggregator) -> float:
        return fit.evaluate_network(network, self._batches)[1]
