"""Timing one real job, stage by stage."""

import os
import platform
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import psutil

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.pipeline.job import Job
from ovseg_cli.pipeline.plan import Plan
from ovseg_cli.pipeline.pools import LocalPool
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.store.format_names import DEFAULT_FORMATS
from ovseg_cli.store.listing import Classes
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.video.frames import FrameReader, Picture
from ovseg_cli.video.source import Source

STAGES = ("decode", "detector", "masker", "fast path", "tracking", "encode")

# Each trial has a process to itself, so these start empty.
_seconds: dict[str, float] = Counter()  # type: ignore[assignment]
_latencies: dict[str, list[float]] = {"slow": [], "fast": []}
_results: list[tuple[float, int]] = []  # when each frame was finished, and its number of masks


def _timed(
    stage: str, work: Callable[..., Any], clock: Callable[[], float] = time.perf_counter
) -> Any:
    def run(*arguments: Any) -> Any:
        start = clock()
        result = work(*arguments)
        _seconds[stage] += clock() - start
        return result

    return run


@dataclass(frozen=True)
class _TimedSource(Source):
    def open(self) -> FrameReader:
        reader: Any = super().open()
        untimed = reader.pictures

        def pictures() -> Iterator[Picture]:
            source = untimed()
            while picture := _timed("decode", next, time.thread_time)(source, None):
                yield picture[0], _timed("decode", picture[1], time.thread_time)

        reader.pictures = pictures
        return reader


def _instrument(segmenter: Any) -> None:
    for stage, owner, methods in (
        ("detector", segmenter.detector_network, ["propose"]),
        ("masker", segmenter.masker, ["encode", "decode"]),
        ("fast path", segmenter.propagator, ["initialize_memory", "propagate_masks"]),
    ):
        for name in methods:
            setattr(owner, name, _timed(stage, getattr(owner, name)))
    engine = segmenter.new_engine()
    tracker = engine.tracker
    tracker.step, tracker.flush = _watched(tracker.step), _watched(tracker.flush)
    segmenter.new_engine = lambda: engine


def _watched(step: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        start, own, detecting = time.perf_counter(), time.thread_time(), _seconds["detector"]
        finished = step(*arguments)
        _seconds["engine"] += (elapsed := time.perf_counter() - start)
        _seconds["encode"] -= time.thread_time() - own
        if arguments:
            _latencies["slow" if _seconds["detector"] > detecting else "fast"].append(elapsed)
        _results.extend((time.time(), len(frame.masks)) for frame in finished)
        return finished

    return run


def run_trial(
    source: Source, segmenter: Segmenter, overlay: bool, launched: float
) -> dict[str, Any]:
    """Call it in a new process, which was started at the time `launched`."""
    segmenter.load()
    pool = LocalPool(segmenter, workers=1)
    _instrument(segmenter)
    ready, own = time.time(), time.thread_time()
    with tempfile.TemporaryDirectory() as out:
        plan = Plan([_TimedSource(**vars(source))], Classes.numbered(segmenter.wanted.labels))
        job = Job(plan, OutputDirectory(Path(out)), DEFAULT_FORMATS, overlays=overlay)
        [row] = job.run(pool, lambda *_: nullcontext(lambda _: None)).rows
        elapsed = time.time() - ready
    if row.error:
        raise OvsegError(row.error)
    _seconds["encode"] += time.thread_time() - own
    _seconds["tracking"] = _seconds["engine"] - sum(_seconds[stage] for stage in STAGES[1:4])
    return {
        "preset": segmenter.settings.preset,
        "keyframe_interval": segmenter.settings.keyframe_interval,
        "classes": len(segmenter.wanted.classes),
        "frames": row.frames,
        "frames_a_second": row.frames / elapsed,
        "ms_a_frame": {stage: 1000 * _seconds[stage] / row.frames for stage in STAGES},
        "latency_ms": {kind: _spread(values) for kind, values in _latencies.items() if values},
        "keyframe_share": row.keyframes / row.frames,
        "objects_a_frame": sum(masks for _, masks in _results) / row.frames,
        "start_up_seconds": ready - launched,
        "first_frame_seconds": _results[0][0] - launched,
        "peak_memory_mb": _peak_bytes() / 1e6,
        "machine": _machine(segmenter),
    }


def _spread(seconds: list[float]) -> dict[str, float]:
    median, worst = 1000 * np.percentile(seconds, [50, 99])
    return {"median": median, "p99": worst}


def _peak_bytes() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def _machine(segmenter: Segmenter) -> dict[str, Any]:
    processor, session = (
        platform.processor() or platform.machine(),
        segmenter.detector_network.session,
    )
    if sys.platform == "linux":
        lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
        processor = next((n.partition(": ")[2] for n in lines if "model name" in n), processor)
    return {
        "processor": processor,
        "cores": os.cpu_count(),
        "threads": session.get_session_options().intra_op_num_threads,
        "provider": session.get_providers()[0],
        "precision": segmenter.models.precision("detector"),
        "onnxruntime": onnxruntime.__version__,
    }
