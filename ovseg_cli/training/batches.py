"""Scenes as batches of tensors. A batch depends only on the seed and its index."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ovseg_cli.core import flow
from ovseg_cli.core.cores import usable_cores
from ovseg_cli.core.geometry import size_of
from ovseg_cli.training.scenes import Scene

# A batch serves one step for each crop side. Each side has its own columns of objects.
SLOTS = {64: slice(0, 6), 96: slice(6, 10), 160: slice(10, 12)}
SIDES, SLOT_COUNT = tuple(SLOTS), 12
TYPICAL_EXTENTS = {64: 2.5, 96: 9, 160: 22}  # in flow cells
MIN_AREA = 14
NO_OBJECT = 255
MIN_FLOW_SIDE = 16
BLIND_FRACTION = 0.3  # objects whose embeddings are withheld, as when a track starts from a mask


class Batch(NamedTuple):
    images: Tensor  # (B, T, H, W, 3) uint8; the first frame is the keyframe
    masks: Tensor  # (B, T, H, W) uint8
    flows: Tensor  # (B, T - 1, 2, H/4, W/4)
    cells: Tensor  # (B, 2): the resolution at which the flow was measured
    numbers: Tensor  # (B, K) uint8: the mask values to follow, or NO_OBJECT
    embeddings: Tensor  # (B, K, 512)
    texts: Tensor  # (B, K, 512)


def _make_example(rng: np.random.Generator, scene: Scene) -> tuple[np.ndarray, ...]:
    areas = np.bincount(scene.masks[0].ravel())
    candidates = 1 + np.flatnonzero(areas[1:] >= MIN_AREA)
    log_extents = np.log(1.4 * np.sqrt(areas[candidates]) / scene.cell_pixels)
    numbers = np.full(SLOT_COUNT, NO_OBJECT, np.uint8)
    vectors = np.zeros((2, SLOT_COUNT, 512), np.float32)
    for side, slots in SLOTS.items():
        misfits = np.abs(log_extents - np.log(TYPICAL_EXTENTS[side]))
        misfits += 0.4 * (candidates > scene.filmed_count)  # real motion teaches more
        order = np.argsort(misfits + rng.normal(0, 0.4, len(candidates)))
        for slot, number in zip(range(SLOT_COUNT)[slots], candidates[order], strict=False):
            is_known = rng.random((2, 1)) > BLIND_FRACTION
            numbers[slot], vectors[:, slot] = number, np.array(scene.vectors[number - 1]) * is_known
    return scene.images, scene.masks, *_compute_flows(scene), numbers, *vectors


def _compute_flows(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    size = np.array(size_of(scene.images[0]))
    cells_wh = np.maximum(np.round(size / scene.cell_pixels), MIN_FLOW_SIDE).astype(int)
    thumbnails = [
        flow.make_thumbnail(cv2.resize(image, (flow.STRIDE * cells_wh).tolist()))
        for image in scene.images
    ]
    flows = [
        [cv2.resize(axis, (size // flow.STRIDE).tolist()) for axis in flow.backward_flow(*pair)]
        for pair in zip(thumbnails[1:], thumbnails[:-1], strict=True)
    ]
    return np.array(flows), (1 / cells_wh).astype(np.float32)


class Batches(Dataset[Batch]):
    def __init__(self, make: Callable[[np.random.Generator], Scene], size: int, seed: int) -> None:
        self._make, self._size, self._seed = make, size, seed

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([self._seed, index])
        examples = [_make_example(rng, self._make(rng)) for _ in range(self._size)]
        return Batch(*(torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True)))

    def load(self, indices: range, device: torch.device) -> Iterator[Batch]:
        on_gpu = device.type == "cuda"
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=indices,
            num_workers=min(usable_cores() - 1, len(indices)) if on_gpu else 0,
            pin_memory=on_gpu,
            worker_init_fn=_use_one_thread,
        )
        for batch in loader:
            yield Batch(*(part.to(device, non_blocking=True) for part in batch))

    def load_steps(self, steps: range, device: torch.device) -> Iterator[tuple[Batch, int]]:
        """Each step's batch and crop side."""
        indices = range(steps.start // len(SIDES), -(-steps.stop // len(SIDES)))
        for index, batch in zip(indices, self.load(indices, device), strict=True):
            for step, side in enumerate(SIDES, index * len(SIDES)):
                if step in steps:
                    yield batch, side


def _use_one_thread(_: int) -> None:
    cv2.setNumThreads(0)
