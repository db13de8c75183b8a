"""Running clips in this process, or in several."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

import cv2

from ovseg_cli.core.cores import get_available_memory
from ovseg_cli.models.device import Device
from ovseg_cli.pipeline.admission import Fingerprint
from ovseg_cli.pipeline.labelling import Advance, Outcome, Task, run_task
from ovseg_cli.pipeline.segmenter import Segmenter

WORKER_BYTES = 1_500_000_000


class Pool(Protocol):
    settings: Fingerprint
    description: str  # of what did the work

    def check(self) -> None:
        """Refuse what would make every clip fail."""

    def run(
        self, tasks: Sequence[Task], frames: Sequence[int], advance: Advance
    ) -> Iterator[Outcome]:
        """`frames` estimates each task's length. Outcomes come as they are ready."""


class LocalPool:
    def __init__(self, segmenter: Segmenter, workers: int | None = None) -> None:
        self._segmenter, self._workers = segmenter, workers
        self.settings, self.description = segmenter.fingerprint, "none needed"

    def check(self) -> None:
        self._segmenter.check()

    def run(
        self, tasks: Sequence[Task], frames: Sequence[int], advance: Advance
    ) -> Iterator[Outcome]:
        device = self._segmenter.models.device
        count = min(len(tasks), self._workers or suitable_workers(device, frames))
        if count == 1:
            self.description = device.describe()
            return (run_task(task, self._segmenter, advance) for task in tasks)
        devices = [device.shared(number, count) for number in range(count)]
        self.description = f"{count} workers, each on {devices[-1].describe()}"
        longest_last = sorted(range(len(tasks)), key=lambda number: frames[number])
        return _run_in_processes(
            [tasks[n] for n in longest_last], self._segmenter, devices, advance
        )


def suitable_workers(device: Device, frames: Sequence[int]) -> int:
    """Whole clips share out cores better than threads do, unless one clip is most of the work."""
    by_memory = get_available_memory() // WORKER_BYTES
    by_work = round(sum(frames) / max(*frames, 1))
    return max(1, min(device.gpus or device.threads, by_memory, by_work))


def _run_in_processes(
    tasks: list[Task], segmenter: Segmenter, devices: list[Device], advance: Advance
) -> Iterator[Outcome]:
    """Each worker has an executor of its own, so that a crash takes only its clip with it."""
    context = multiprocessing.get_context("spawn")
    parent_pipe, keepalive_pipe = context.Pipe(duplex=False)
    counters = [context.RawValue("q", 0) for _ in devices]

    def start(number: int) -> ProcessPoolExecutor:
        arguments = segmenter, devices[number], counters[number], parent_pipe
        return ProcessPoolExecutor(1, context, _start_worker, arguments)

    executors = [start(number) for number in range(len(devices))]
    running: dict[Future[Outcome], tuple[int, Task]] = {}
    idle, counted = list(range(len(devices))), 0
    try:
        while tasks or running:
            while tasks and idle:
                number, task = idle.pop(), tasks.pop()
                with _ignore_sigint():
                    running[executors[number].submit(_work, task)] = number, task
            done = wait(running, timeout=0.3, return_when=FIRST_COMPLETED).done
            advance((total := sum(counter.value for counter in counters)) - counted)
            counted = total
            for future in done:
                number, task = running.pop(future)
                idle.append(number)
                try:
                    yield future.result()
                except BrokenProcessPool:
                    executors[number] = start(number)
                    yield Outcome(task.name, error="its worker was killed, or ran out of memory")
    finally:
        keepalive_pipe.close()
        for executor in executors:
            executor.shutdown()


@contextmanager
def _ignore_sigint() -> Iterator[None]:
    """A process started meanwhile stays so, even while it loads. The parent answers Ctrl-C."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


_worker: tuple[Segmenter, Any]


def _start_worker(segmenter: Segmenter, device: Device, counter: Any, parent_pipe: Any) -> None:
    global _worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows does not pass that on
    threading.Thread(target=_end_with_parent, args=[parent_pipe], daemon=True).start()
    segmenter.models = replace(segmenter.models, device=device)
    cv2.setNumThreads(device.threads)
    _worker = segmenter, counter


def _end_with_parent(parent_pipe: Any) -> None:
    """The pipe, whose class differs on Windows, closes when the parent is done or dies."""
    try:
        parent_pipe.poll(None)
    finally:
        os._exit(0)  # checkpoints make this safe


def _work(task: Task) -> Outcome:
    segmenter, counter = _worker

    def advance(frames: int) -> None:
        counter.value += frames

    return run_task(task, segmenter, advance)
