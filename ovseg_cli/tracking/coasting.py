"""Skipping the network for an object that keeps its shape: its mask moves as forecast."""

from collections.abc import Sequence

import numpy as np

from ovseg_cli.core.masks import estimate_iou
from ovseg_cli.models.aggregator import Arrays
from ovseg_cli.tracking.propagation import (
    NetworkPropagator,
    PropagationResult,
    PropagationSeed,
    Propagator,
)
from ovseg_cli.tracking.working_frame import WorkingFrame

PERIODS = (4, 2)  # one divides the other, so that objects are due together and share a batch
MAX_TRAVEL = 0.03  # of the frame, against the scene: more could take it right past a pole unseen
TRAVEL_PER_IOU_LOSS = 0.5  # so that risk is run with objects that matter less


class CoastingPropagator(Propagator):
    """Each run of the network shows how much a mere move would have missed. While that stays
    within the object's max_iou_loss, the network sees it on only one frame in two or four.
    """

    def __init__(self, inner: NetworkPropagator) -> None:
        self._inner = inner

    def initialize_memory(
        self, working: WorkingFrame, seeds: Sequence[PropagationSeed]
    ) -> list[Arrays]:
        memories = self._inner.initialize_memory(working, seeds)
        return [
            memory | _make_schedule(age=0, period=1) | {"max_iou_loss": np.array(seed.max_iou_loss)}
            for memory, seed in zip(memories, seeds, strict=True)
        ]

    def propagate_masks(
        self, working: WorkingFrame, memories: Sequence[Arrays]
    ) -> list[PropagationResult]:
        memories = self._inner.forecast_motion(working, memories)
        results = [PropagationResult.from_network(_coast(memory)) for memory in memories]
        due = [n for n, memory in enumerate(memories) if not (memory["age"] + 1) % memory["period"]]
        advanced = self._inner.advance_memories(working, [memories[n] for n in due]) if due else []
        for index, memory in zip(due, advanced, strict=True):
            moved, seen = results[index], PropagationResult.from_network(memory)
            age = int(moved.memory["age"])
            if "dynamics" in memory:  # the velocity's error has built up over every skipped frame
                last, step_count = moved.memory["dynamics"], age - int(memory["seen_at"])
                memory["dynamics"] = last + (memory["dynamics"] - last) / step_count
            memory |= _make_schedule(age, _choose_period(moved, seen))
            results[index] = seen
        return results


def _choose_period(moved: PropagationResult, seen: PropagationResult) -> int:
    memory = moved.memory
    if not (max_iou_loss := float(memory["max_iou_loss"])):
        return 1
    if moved.mask.is_empty and seen.mask.is_empty:
        return PERIODS[0]
    loss = (1 - estimate_iou(moved.mask, seen.mask)) / int(memory["age"] - memory["seen_at"])
    travel = np.abs(memory["displacements"] - memory["camera_displacements"]).max()
    safe = (n for n in PERIODS if n * travel < max(MAX_TRAVEL, TRAVEL_PER_IOU_LOSS * max_iou_loss))
    return next((n for n in safe if (n - 1) * loss < max_iou_loss), 1)


def _make_schedule(age: int, period: int) -> Arrays:
    return {"age": np.array(age), "seen_at": np.array(age), "period": np.array(period)}


def _coast(memory: Arrays) -> Arrays:
    """All else that a memory holds is relative to its window, so this moves the object."""
    shift = np.concatenate([memory["displacements"]] * 2)
    moved = {name: memory[name] + shift for name in ("windows", "boxes") if name in memory}
    return memory | moved | {"age": memory["age"] + 1}
