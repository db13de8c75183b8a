"""A tracker in which no frame waits for a keyframe. Only here does the clock affect results."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import replace

from ovseg_cli.core.cores import yield_to_other_threads
from ovseg_cli.core.settings import Settings
from ovseg_cli.tracking.frame_buffer import BufferedFrame
from ovseg_cli.tracking.keyframe import KeyframeModels
from ovseg_cli.tracking.propagation import Propagator
from ovseg_cli.tracking.summary import TrackletFrame
from ovseg_cli.tracking.tracker import Tracker, UserMasks
from ovseg_cli.tracking.working_frame import WorkingFrame
from ovseg_cli.video.frames import Frame

MAX_BACKLOG = 120  # frames; past it, only the latest are replayed
MAX_FOREGROUND_REPLAY = 2  # frames, which may be left to the thread that takes the result
MAX_REPLAY_ROUNDS = 4  # on a busy machine the background thread might never catch up


class LiveTracker(Tracker):
    """A keyframe runs on a copy of the tracklets, in another thread, which then propagates them
    through the frames that have come since. When it has caught up, the copy replaces them.
    """

    def __init__(self, models: KeyframeModels, propagator: Propagator, settings: Settings) -> None:
        super().__init__(models, propagator, settings)
        self._background = Tracker(models, propagator, settings)
        self._thread = ThreadPoolExecutor(1, initializer=yield_to_other_threads)
        self._job: Future[None] | None = None
        self._backlog: deque[tuple[WorkingFrame, BufferedFrame]] = deque(maxlen=MAX_BACKLOG)
        self._is_keyframe_pending, self._round_count = False, 0

    def step(self, frame: Frame, user_masks: UserMasks = ()) -> list[TrackletFrame]:
        if self._job and self._job.done():
            self._job.result()
            self._round_count += 1
            if len(self._backlog) > MAX_FOREGROUND_REPLAY and self._round_count < MAX_REPLAY_ROUNDS:
                self._job = self._thread.submit(self._replay_backlog)
            else:
                self._apply_background_state()
        return super().step(frame, user_masks)

    def close(self) -> None:
        self._backlog.clear()
        self._thread.shutdown()

    def _process_frame(self, frame: Frame, working: WorkingFrame, user_masks: UserMasks) -> None:
        super()._process_frame(frame, working, user_masks)
        state, buffered = self.state, self.state.frame_buffer[-1]
        if self._job:
            self._backlog.append((working.without_source(), replace(buffered, estimates={})))
        elif self._is_keyframe_pending:
            self._is_keyframe_pending, buffered.is_keyframe = False, True
            own = replace(buffered, estimates=dict(buffered.estimates))
            tracklets = {key: copy(tracklet) for key, tracklet in state.tracklets.items()}
            self._background.state = replace(
                state, tracklets=tracklets, frame_buffer=[own], scenes=copy(state.scenes)
            )
            self._job = self._thread.submit(self._run_in_background, frame, own, working)

    def _run_keyframe(
        self,
        frame: Frame,
        buffered: BufferedFrame,
        working: WorkingFrame,
        started: dict[int, float],
    ) -> None:
        self._is_keyframe_pending = True

    def _run_in_background(
        self, frame: Frame, buffered: BufferedFrame, working: WorkingFrame
    ) -> None:
        self._background._run_keyframe(frame, buffered, working, {})
        self._background.state.frame_buffer = []
        self._replay_backlog()

    def _replay_backlog(self) -> None:
        for _ in range(len(self._backlog)):
            if not self._backlog:  # `close` has cleared it
                return
            working, buffered = self._backlog.popleft()
            if buffered.is_cut:
                self._background._close_scene()
            self._background._propagate_forward(buffered, working)

    def _apply_background_state(self) -> None:
        self._replay_backlog()
        self._round_count = 0
        state, background, self._job = self.state, self._background.state, None
        state.tracklets, state.tracklet_count = background.tracklets, background.tracklet_count
        state.scene_keyframe_count = background.scene_keyframe_count
