"""The default propagator, which runs the aggregator on a crop of each object's window."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ovseg_cli.core import flow
from ovseg_cli.core.geometry import box_areas
from ovseg_cli.core.settings import CROP_SCALE
from ovseg_cli.models.aggregator import CROP_SIDES, Arrays
from ovseg_cli.tracking.propagation import NetworkPropagator, PropagationSeed
from ovseg_cli.tracking.working_frame import WorkingFrame

MAX_BATCH_PIXELS = 4 * 96**2  # so that a batch's maps stay in the processor's cache
EMPTY_BOX = np.array([0.49, 0.49, 0.51, 0.51])


class CropPropagator(NetworkPropagator):
    def initialize_memory(
        self, working: WorkingFrame, seeds: Sequence[PropagationSeed]
    ) -> list[Arrays]:
        shared = {"cell": _get_flow_cell(working)}
        boxes = [EMPTY_BOX if seed.mask.is_empty else seed.mask.box() for seed in seeds]
        memories = [
            {"boxes": box.astype(np.float32), "embeddings": seed.embedding, "texts": seed.text}
            for box, seed in zip(boxes, seeds, strict=True)
        ]
        memories = self._network.update_memories("start", shared, memories)
        for memory, seed in zip(memories, seeds, strict=True):
            side = _choose_side(memory["windows"], working, seed)
            logits = seed.mask.resampled(memory["windows"], np.array([side, side]))
            memory["crop_masks"] = (logits > 0).astype(np.float32)
            memory["crops"] = working.crop_window(memory["windows"], side)
        return self._run_on_crops("remember", shared, memories)

    def forecast_motion(self, working: WorkingFrame, memories: Sequence[Arrays]) -> list[Arrays]:
        shared = {"flow": working.flow, "cell": _get_flow_cell(working)}
        return self._network.update_memories("forecast", shared, memories)

    def advance_memories(self, working: WorkingFrame, memories: Sequence[Arrays]) -> list[Arrays]:
        cropped = [
            m | {"crops": working.crop_window(m["search_windows"], m["logits"].shape[-1])}
            for m in memories
        ]
        shared = {"flow": working.flow, "cell": _get_flow_cell(working)}
        return self._run_on_crops("advance", shared, cropped)

    def _run_on_crops(self, stage: str, shared: Arrays, memories: list[Arrays]) -> list[Arrays]:
        indices_by_side = defaultdict(list)
        for index, memory in enumerate(memories):
            indices_by_side[len(memory["crops"])].append(index)
        for side, indices in indices_by_side.items():
            size = max(1, MAX_BATCH_PIXELS // side**2)
            for first in range(0, len(indices), size):
                batch = indices[first : first + size]
                updated = self._network.update_memories(
                    f"{stage}{side}", shared, [memories[index] for index in batch]
                )
                for index, memory in zip(batch, updated, strict=True):
                    memories[index] = {n: a for n, a in memory.items() if not n.startswith("crop")}
        return memories


def _get_flow_cell(working: WorkingFrame) -> np.ndarray:
    return flow.STRIDE / np.array([working.size_wh], np.float32)


def _choose_side(window: np.ndarray, working: WorkingFrame, seed: PropagationSeed) -> int:
    """The side grows as the square root of the window's, so a small object is enlarged most."""
    extent = (box_areas(window) * np.prod(working.size_wh)) ** 0.5
    least = CROP_SCALE * extent**0.5 * (1 - 2 * seed.max_iou_loss)
    return next((side for side in CROP_SIDES if side >= least), CROP_SIDES[-1])
