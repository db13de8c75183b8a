"""Propagators that run the aggregator on whole frames at the working size."""

from collections.abc import Sequence

import numpy as np

from ovseg_cli.core.masks import WHOLE_FRAME, SoftMask
from ovseg_cli.models.aggregator import Arrays
from ovseg_cli.tracking.propagation import NetworkPropagator, PropagationResult, PropagationSeed
from ovseg_cli.tracking.working_frame import WorkingFrame

SAMPLING_STRIDE = 6  # the flow is read under one cell of a mask in this many, each way


class FramePropagator(NetworkPropagator):
    """For aggregator files of version 1."""

    def initialize_memory(
        self, working: WorkingFrame, seeds: Sequence[PropagationSeed]
    ) -> list[Arrays]:
        masks = np.stack([seed.mask.draw(working.size_wh) > 0 for seed in seeds])
        shared = self._encode_frame(working) | {
            "masks": masks.astype(np.float32),
            "embeddings": np.stack([seed.embedding for seed in seeds]),
        }
        return self._network.update_memories("remember", shared, [{"texts": s.text} for s in seeds])

    def forecast_motion(self, working: WorkingFrame, memories: Sequence[Arrays]) -> list[Arrays]:
        flow, windows = working.flow, np.array([memory["windows"] for memory in memories])
        inside = np.array([m["logits"][0, ::SAMPLING_STRIDE, ::SAMPLING_STRIDE] for m in memories])
        fractions = (np.arange(inside.shape[1]) + 0.5 / SAMPLING_STRIDE) / inside.shape[1]
        points = windows[:, :2, None] + (windows[:, 2:] - windows[:, :2])[..., None] * fractions
        size, steps = np.array(flow.shape[:0:-1])[:, None], np.zeros_like(windows[:, :2])
        weights = (inside > 0) / np.maximum((inside > 0).sum((1, 2), keepdims=True), 1)
        for _ in range(2):  # the flow is known where an object is now, not where it was
            cells = np.clip((points + steps[..., None]) * size, 0, size - 1).astype(int)
            steps = -(flow[:, cells[:, 1, :, None], cells[:, 0, None]] * weights).sum((2, 3)).T
        camera = -np.median(flow[:, ::4, ::4], (1, 2))
        return [
            memory | {"displacements": step, "camera_displacements": camera}
            for memory, step in zip(memories, steps.astype(np.float32), strict=True)
        ]

    def advance_memories(self, working: WorkingFrame, memories: Sequence[Arrays]) -> list[Arrays]:
        shared = self._encode_frame(working) | {"flow": working.flow}
        return self._network.update_memories("advance", shared, memories)

    def _encode_frame(self, working: WorkingFrame) -> Arrays:
        if not working.features:
            maps = self._network.run_stage("encode", {"frame": working.image}, resident=True)
            working.features.update(maps, pixel=1 / np.array(working.size_wh, np.float32))
        return working.features


class KernelPropagator(FramePropagator):
    """TROY-VIS's kernel reuse: a keyframe's kernels on each frame's pixel map, with no prior."""

    def propagate_masks(
        self, working: WorkingFrame, memories: Sequence[Arrays]
    ) -> list[PropagationResult]:
        outputs = self._network.run_stage("decode", self._encode_frame(working), memories)
        return [
            PropagationResult(_apply_kernel(memory["kernels"], outputs["pixel_map"][0]), 1, memory)
            for memory in memories
        ]


def _apply_kernel(kernel: np.ndarray, pixel_map: np.ndarray) -> SoftMask:
    return SoftMask(np.tensordot(kernel[:-1], pixel_map, 1) + kernel[-1], WHOLE_FRAME)
