"""All that the tracker carries from one frame to the next."""

from dataclasses import dataclass, field

import numpy as np

from ovseg_cli.core.masks import SoftMask
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.tracking.cuts import SceneRegistry
from ovseg_cli.tracking.frame_buffer import BufferedFrame, MaskEstimate
from ovseg_cli.tracking.scheduler import Scheduler
from ovseg_cli.tracking.summary import Observations
from ovseg_cli.tracking.tracklet import Tracklet
from ovseg_cli.video.frames import Frame


@dataclass
class TrackerState:
    scheduler: Scheduler = field(default_factory=Scheduler)
    scenes: SceneRegistry = field(default_factory=SceneRegistry)
    tracklets: dict[int, Tracklet] = field(default_factory=dict)  # active, or in the buffer
    trajectories: dict[int, list[np.ndarray]] = field(default_factory=dict)  # head and tail
    tracklet_count: int = 0
    frame_count: int = 0
    scene_keyframe_count: int = 0
    thumbnail: np.ndarray | None = None
    latest: Frame | None = None  # the last processed, in case it proves to be a scene's last
    keyframe_thumbnail: np.ndarray | None = None
    next_index: int = 0  # no frame from this index on has been seen
    pending: list[Frame] = field(default_factory=list)  # neither processed nor skipped yet
    frame_buffer: list[BufferedFrame] = field(default_factory=list)
    finalized_estimates: dict[int, MaskEstimate] = field(default_factory=dict)  # the latest
    stats: RejectionStats = field(default_factory=RejectionStats)

    @property
    def active_tracklets(self) -> list[Tracklet]:
        return [tracklet for tracklet in self.tracklets.values() if tracklet.is_active]

    @property
    def first_unfinished(self) -> int:
        indices = [frame.index for frame in self.pending] + [f.index for f in self.frame_buffer]
        return min(indices, default=self.next_index)

    def start_tracklet(
        self, mask: SoftMask, embedding: np.ndarray, observations: Observations
    ) -> Tracklet:
        self.tracklet_count += 1
        tracklet = Tracklet(self.tracklet_count, self.scenes.current, mask, embedding, observations)
        self.tracklets[tracklet.id] = tracklet
        return tracklet

    def forget_ended_tracklets(self) -> None:
        buffered = set(self.finalized_estimates).union(*(f.estimates for f in self.frame_buffer))
        self.tracklets = {n: t for n, t in self.tracklets.items() if t.is_active or n in buffered}
        self.trajectories = {
            n: ends for n, ends in self.trajectories.items() if n in self.tracklets
        }
