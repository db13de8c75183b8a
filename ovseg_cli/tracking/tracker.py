"""The tracking stage: one video's frames in, tracklets out. It knows no files and no threshold."""

from collections.abc import Sequence

import numpy as np

from ovseg_cli.core.geometry import size_of
from ovseg_cli.core.masks import SoftMask
from ovseg_cli.core.settings import BUFFER_SECONDS, INVISIBLE_TIMEOUT, Settings
from ovseg_cli.detection.protocol import EMBEDDING_SIZE
from ovseg_cli.tracking.backward import propagate_backward
from ovseg_cli.tracking.cuts import is_cut
from ovseg_cli.tracking.finalizer import finalize_frames
from ovseg_cli.tracking.frame_buffer import BufferedFrame, MaskEstimate
from ovseg_cli.tracking.keyframe import KeyframeAssociator, KeyframeModels
from ovseg_cli.tracking.novelty import compute_novelty
from ovseg_cli.tracking.observation import summarize_user_mask
from ovseg_cli.tracking.propagation import PropagationSeed, Propagator, inherit_motion
from ovseg_cli.tracking.scheduler import compute_uncertainty
from ovseg_cli.tracking.state import TrackerState
from ovseg_cli.tracking.stillness import downscale_frame, is_static_frame
from ovseg_cli.tracking.summary import TrackletFrame
from ovseg_cli.tracking.working_frame import WorkingFrame
from ovseg_cli.video.frames import Frame

MAX_PENDING_FRAMES = 16  # they are held at full size
MAX_BUFFERED_FRAMES = 1024  # for a clock that barely advances
UNLIKELY_IOU_LOSS_FACTOR = 5  # most unlikely tracklets are never shown

UserMasks = Sequence[tuple[str, np.ndarray]]  # class names and boolean masks


class Tracker:
    def __init__(self, models: KeyframeModels, propagator: Propagator, settings: Settings) -> None:
        self._models, self._propagator, self._settings = models, propagator, settings
        self.state = TrackerState()

    def step(self, frame: Frame, user_masks: UserMasks = ()) -> list[TrackletFrame]:
        """Take the next frame, and return the frames that are now final, if any.

        Each of `user_masks` starts a tracklet without the slow path.
        """
        state = self.state
        if not user_masks and self._can_idle(frame):
            state.frame_buffer.append(_buffer_frame(frame, None))
        else:
            state.pending.append(frame)
            if user_masks or not self._can_defer(frame):
                self._process_pending_frames(user_masks)
        state.next_index, state.frame_count = frame.index + 1, state.frame_count + 1
        if self._settings.causal:
            return finalize_frames(state, len(state.frame_buffer))
        old_count = sum(f.seconds < frame.seconds - BUFFER_SECONDS for f in state.frame_buffer)
        return finalize_frames(state, max(old_count, len(state.frame_buffer) - MAX_BUFFERED_FRAMES))

    def flush(self) -> list[TrackletFrame]:
        """The video has ended: finalize the buffered frames."""
        if self.state.pending:
            self._process_pending_frames(())
        self._close_scene()
        return finalize_frames(self.state, len(self.state.frame_buffer))

    def _can_idle(self, frame: Frame) -> bool:
        """Only straight after a keyframe, and once the scene has had two."""
        state = self.state
        is_fresh = not state.pending and not state.scheduler.frame_count
        if not is_fresh or state.scene_keyframe_count < 2 or self._settings.keyframe_interval:
            return False
        return is_static_frame(downscale_frame(frame.image), state.keyframe_thumbnail)

    def _can_defer(self, frame: Frame) -> bool:
        settings, state = self._settings, self.state
        if settings.causal or settings.keyframe_interval or not state.latest:
            return False
        is_early = frame.seconds - state.latest.seconds < settings.preset_config.frame_interval
        return is_early and len(state.pending) < MAX_PENDING_FRAMES

    def _process_pending_frames(self, user_masks: UserMasks) -> None:
        """Process the last pending frame alone, unless a cut lies somewhere among them."""
        state = self.state
        (*skipped, frame), state.pending = state.pending, []
        working = self._make_working_frame(frame)
        if skipped and is_cut(working):
            for earlier in skipped:
                self._process_frame(earlier, self._make_working_frame(earlier), ())
            skipped, working = [], self._make_working_frame(frame)
        for count, earlier in enumerate(skipped, 1):
            state.frame_buffer.append(buffered := _buffer_frame(earlier, None))
            buffered.progress = count / (len(skipped) + 1)
        self._process_frame(frame, working, user_masks)

    def _make_working_frame(self, frame: Frame) -> WorkingFrame:
        area = self._settings.preset_config.working_area
        return WorkingFrame.from_image(frame.image, self.state.thumbnail, area)

    def _process_frame(self, frame: Frame, working: WorkingFrame, user_masks: UserMasks) -> None:
        state, buffered = self.state, _buffer_frame(frame, working)
        if state.latest and is_cut(working):
            buffered.is_cut = True
            self._close_scene()
            if state.scenes.register_cut(
                self._make_working_frame(state.latest).image, working.image
            ):
                self._discard_flash(frame.seconds)
        state.thumbnail, state.latest = working.thumbnail, frame
        state.frame_buffer.append(buffered)
        uncertainty = self._propagate_forward(buffered, working)
        started = {self._start_from_mask(frame, *pair): 0.0 for pair in user_masks}
        novelty = 0 if buffered.is_cut else self._compute_novelty(working)
        if state.scheduler.update_schedule(
            self._settings,
            frame.seconds,
            is_cut=buffered.is_cut,
            uncertainty=uncertainty,
            novelty=novelty,
        ):
            self._run_keyframe(frame, buffered, working, started)
            state.scheduler.baseline_novelty = novelty and self._compute_novelty(working)
        elif started:
            self._restart_memories(buffered, working, started)

    def _compute_novelty(self, working: WorkingFrame) -> float:
        return compute_novelty(working, (t.mask.box() for t in self.state.active_tracklets))

    def _propagate_forward(self, buffered: BufferedFrame, working: WorkingFrame) -> float:
        """Return the fast path's uncertainty."""
        if not (tracklets := self.state.active_tracklets):
            return 0
        results = self._propagator.propagate_masks(working, [t.memory for t in tracklets])
        for tracklet, result in zip(tracklets, results, strict=True):
            buffered.estimates[tracklet.id] = MaskEstimate.from_result(
                result, tracklet.predicted_iou
            )
            tracklet.add_propagation(result, buffered.seconds)
        return compute_uncertainty(tracklets, results)

    def _start_from_mask(self, frame: Frame, label: str, pixels: np.ndarray) -> int:
        mask = SoftMask.from_binary(pixels)
        observations = summarize_user_mask(frame.seconds, label, mask, frame.image)
        return self.state.start_tracklet(
            mask, np.zeros(EMBEDDING_SIZE, np.float32), observations
        ).id

    def _run_keyframe(
        self,
        frame: Frame,
        buffered: BufferedFrame,
        working: WorkingFrame,
        started: dict[int, float],
    ) -> None:
        state, detector = self.state, self._models.detector
        detections = detector.detect(frame.image)
        associator = KeyframeAssociator(self._models, self._settings, state, frame)
        associator.update_tracklets(detections)
        for found in detections:
            name = found.runner_up[0] if found.runner_up and found.runner_up[1] > 1 else None
            state.stats.add_candidate(
                detector.class_names[found.class_index], found.probability, name
            )
        state.stats.crowded_frames += associator.is_crowded
        buffered.is_keyframe, state.scene_keyframe_count = True, state.scene_keyframe_count + 1
        state.keyframe_thumbnail = downscale_frame(frame.image)
        active = {tracklet.id for tracklet in state.active_tracklets}
        buffered.estimates = {n: each for n, each in buffered.estimates.items() if n in active}
        ious = started | associator.keyframe_ious
        self._restart_memories(buffered, working, {n: ious[n] for n in ious if n in active})

    def _restart_memories(
        self, buffered: BufferedFrame, working: WorkingFrame, keyframe_ious: dict[int, float]
    ) -> None:
        """Start afresh from these tracklets' new masks, and revise earlier frames from them."""
        settings, config, detector = (
            self._settings,
            self._settings.preset_config,
            self._models.detector,
        )
        if tracklets := [self.state.tracklets[key] for key in keyframe_ious]:
            seeds = [
                PropagationSeed(
                    t.mask,
                    t.embedding,
                    detector.class_embeddings[detector.class_names.index(t.evidence.label)],
                    config.max_iou_loss * (1 if t.is_likely else UNLIKELY_IOU_LOSS_FACTOR),
                )
                for t in tracklets
            ]
            memories = self._propagator.initialize_memory(working, seeds)
            for t, memory in zip(tracklets, memories, strict=True):
                t.memory = inherit_motion(memory, t.memory)
                estimate = MaskEstimate(t.mask, t.predicted_iou, 1, keyframe_ious[t.id], memory)
                buffered.estimates[t.id] = estimate
        propagate_backward(
            self.state.frame_buffer,
            {key for key, tracklet in self.state.tracklets.items() if tracklet.is_likely},
            self._propagator,
            settings.interpolation or config.interpolation,
            only_on_drift=config.backward_only_on_drift and not settings.interpolation,
            stride=1 if settings.interpolation else config.backward_stride,
        )

    def _close_scene(self) -> None:
        """A last keyframe catches late entrances."""
        state, settings = self.state, self._settings
        is_due = state.scheduler.elapsed >= settings.preset_config.min_final_keyframe_gap
        last = state.frame_buffer[-1] if state.frame_buffer else None
        if is_due and last and last.working and state.latest and not settings.keyframe_interval:
            self._run_keyframe(state.latest, last, last.working, {})
        for tracklet in state.active_tracklets:
            tracklet.end()
        state.scene_keyframe_count = 0

    def _discard_flash(self, end_seconds: float) -> None:
        """Objects found in an instant's interruption of a scene are repeats, or artifacts."""
        frames = [f for f in self.state.frame_buffer if end_seconds - f.seconds < INVISIBLE_TIMEOUT]
        cuts = [index for index, frame in enumerate(frames) if frame.is_cut]
        for frame in frames[cuts[-1] :] if cuts else ():
            frame.estimates = {}


def _buffer_frame(frame: Frame, working: WorkingFrame | None) -> BufferedFrame:
    kept = working and working.without_source()
    return BufferedFrame(frame.index, frame.seconds, *size_of(frame.image), kept)
