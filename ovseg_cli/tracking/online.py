"""Linking and rendering a frame at a time, for results that are never revised."""

from dataclasses import dataclass, field, replace

from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.core.results import FinishedFrame
from ovseg_cli.core.settings import MAX_LINK_GAP, RenderOptions
from ovseg_cli.tracking.evidence import Evidence
from ovseg_cli.tracking.linking import score_links, select_links
from ovseg_cli.tracking.rendering import render_masks
from ovseg_cli.tracking.summary import TrackletFrame, TrackletSummary


@dataclass
class OnlineTrack:
    tracklet: TrackletSummary  # its latest
    earlier_evidence: Evidence = field(default_factory=Evidence)
    id: int = 0  # given when it is first shown, so that ids run from 1 without gaps
    # Kept while its tracklet's evidence is the same object, since a probability takes time.
    evidence: Evidence = field(default_factory=Evidence)

    def update(self, tracklet: TrackletSummary) -> None:
        if tracklet.observations is not self.tracklet.observations or not self.evidence.class_votes:
            self.evidence = self.earlier_evidence + tracklet.observations.evidence
        self.tracklet = tracklet


@dataclass
class OnlineLinker:
    tracks: dict[int, OnlineTrack] = field(default_factory=dict)  # by their latest tracklet's id
    superseded: dict[int, float] = field(default_factory=dict)  # linked tracklets, and when
    id_count: int = 0

    def finish_frame(
        self,
        frame: TrackletFrame,
        options: RenderOptions,
        classes: tuple[str, ...],
        stats: RejectionStats,
    ) -> FinishedFrame:
        """A track that has been shown stays shown, so that it does not flicker."""
        self._update_tracks(frame)
        shown = {}
        for mask in frame.masks:
            if track := self.tracks.get(mask.track_id):
                if track.id or options.accepts(track.evidence.label, track.evidence.probability):
                    shown[mask.track_id] = mask
                else:
                    stats.add_refusal(track.evidence.label, track.evidence.probability)
        probabilities = {key: self.tracks[key].evidence.probability for key in shown}
        rendered = render_masks(list(shown.values()), probabilities, frame.size_wh, options, stats)
        pairs = []
        for mask in sorted(rendered, key=lambda mask: mask.track_id):
            track = self.tracks[mask.track_id]
            if not track.id:
                track.id = self.id_count = self.id_count + 1
            pairs.append((replace(mask, track_id=track.id), track.evidence.summarize(track.id)))
        pairs.sort(key=lambda pair: pair[1].id)
        masks, summaries = [mask for mask, _ in pairs], [summary for _, summary in pairs]
        facts = frame.index, frame.seconds, frame.size_wh, frame.is_keyframe
        return FinishedFrame(*facts, masks, summaries, classes)

    def _update_tracks(self, frame: TrackletFrame) -> None:
        new = []
        for tracklet in frame.tracklets:
            if tracklet.id in self.tracks:
                self.tracks[tracklet.id].update(tracklet)
            elif tracklet.id not in self.superseded:
                new.append(tracklet)
        if not new:
            return
        earliest = frame.seconds - MAX_LINK_GAP
        self.tracks = {n: t for n, t in self.tracks.items() if t.tracklet.tail[-1, 0] > earliest}
        self.superseded = {
            n: seconds for n, seconds in self.superseded.items() if seconds > earliest
        }
        links = []
        for tracklet in new:
            start = tracklet.observations.first[0]
            ended = (
                t.tracklet for n, t in self.tracks.items() if frame.end_times.get(n, 0) <= start
            )
            links += [(logit, key, tracklet.id) for logit, key in score_links(ended, tracklet)]
        successors = select_links(links)
        self.superseded |= dict.fromkeys(successors, frame.seconds)
        predecessors = {later: self.tracks.pop(earlier) for earlier, later in successors.items()}
        for tracklet in new:
            old = predecessors.get(tracklet.id)
            track = OnlineTrack(tracklet, old.evidence, old.id) if old else OnlineTrack(tracklet)
            track.update(tracklet)
            self.tracks[tracklet.id] = track
