"""Labelling a live source, and recording it so that it ends as a clip like any other."""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.formats.json_lines import line_for
from ovseg_cli.pipeline.admission import admit
from ovseg_cli.pipeline.job import Job
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.store.fingerprints import reading_of
from ovseg_cli.store.recorder import INTERRUPTED_WARNING, Recorder, create_recorder
from ovseg_cli.store.recovery import RecordingPaths, recover_recordings
from ovseg_cli.store.track_store import ClipMetadata
from ovseg_cli.tracking.live_tracker import LiveTracker
from ovseg_cli.video.live_source import Arrival, LiveSource


def label_live(
    source: LiveSource,
    job: Job,
    segmenter: Segmenter,
    emit: Callable[[str], object],
    on_first_frame: Callable[[], object],
) -> None:
    """Write the recording that is the one source of `job`, and its store."""
    out, plan, [recording] = job.out, job.plan, job.plan.sources
    with out.claimed():
        recover_recordings(out)
        admission = admit(plan, segmenter.fingerprint, out)
        segmenter.load()  # before opening, so that no frames pile up
        arrivals = iter(source)
        if not (first := next(arrivals, None)):
            raise OvsegError(f"{source.name} gave no frame")
        try:
            admission.apply(plan, out)
            paths = RecordingPaths(out, recording.path.stem)
            fingerprint = segmenter.fingerprint | reading_of(recording, plan.selection)
            labels, path = segmenter.wanted.labels, str(paths.mp4.resolve())
            facts = ClipMetadata(paths.clip_name, path, source.frame_rate, labels, fingerprint)
            on_first_frame()
            with create_recorder(paths, facts, first.frame) as recorder:
                _label_frames(chain([first], arrivals), source, segmenter, recorder, emit)
        finally:
            source.stop()
            recover_recordings(out)


def _label_frames(
    arrivals: Iterable[Arrival],
    source: LiveSource,
    segmenter: Segmenter,
    recorder: Recorder,
    emit: Callable[[str], object],
) -> None:
    """Frames are numbered as in the recording, which lacks the dropped ones.

    Each frame waits for its keyframe until the source is known to be live.
    """
    engine, start_seconds, warnings = segmenter.new_engine(), None, [INTERRUPTED_WARNING]
    with ExitStack() as stack:
        stack.callback(
            lambda: recorder.save_summary(source.warnings + warnings, engine.tracker.state.stats)
        )
        for index, (arrived, clock) in enumerate(arrivals):
            if source.is_live and not isinstance(engine.tracker, LiveTracker):
                tracker = LiveTracker(
                    segmenter.keyframe_models, segmenter.propagator, segmenter.settings
                )
                tracker.state = engine.tracker.state
                engine.tracker = stack.enter_context(closing(tracker))
            start_seconds = arrived.seconds if start_seconds is None else start_seconds
            frame = replace(arrived, index=index, seconds=arrived.seconds - start_seconds)
            [result] = engine.step(frame)
            recorder.append_frame(frame, result)  # first, so that every line's frame is kept
            latency_ms = round(1000 * (time.monotonic() - clock), 1)
            emit(line_for(result, source_frame=arrived.index, latency_ms=latency_ms))
        warnings.clear()
