"""The linking stage: a pure function from tracklet summaries to tracks. It runs no image model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ovseg_cli.core.settings import MAX_LINK_GAP
from ovseg_cli.models.classifier import load_classifier
from ovseg_cli.tracking.evidence import Evidence
from ovseg_cli.tracking.link_features import compute_link_features, is_link_candidate
from ovseg_cli.tracking.summary import TrackletSummary

MAX_SCORED_CANDIDATES = 24  # the nearest; it bounds the work in a crowd


@dataclass(frozen=True)
class LinkedTrack:
    tracklet_ids: tuple[int, ...]  # in order of time
    evidence: Evidence


def list_link_features(
    earlier: Iterable[TrackletSummary], later: TrackletSummary
) -> list[tuple[int, dict[str, float]]]:
    """Return the id and features of each tracklet that `later` might continue."""
    candidates = [each for each in earlier if is_link_candidate(each, later)]
    # In space and time, where ten seconds count as the frame's width.
    scale, start = np.array([0.1, 0.5, 0.5, 0.5, 0.5]), later.head[0]
    candidates.sort(key=lambda each: np.linalg.norm((each.tail[-1] - start) * scale))
    return [
        (each.id, compute_link_features(each, later, len(candidates) - 1))
        for each in candidates[:MAX_SCORED_CANDIDATES]
    ]


def score_links(
    earlier: Iterable[TrackletSummary], later: TrackletSummary
) -> list[tuple[float, int]]:
    """Return the logit and id of each tracklet that `later` more likely than not continues."""
    if not (rows := list_link_features(earlier, later)):
        return []
    columns = {name: [features[name] for _, features in rows] for name in rows[0][1]}
    pairs = zip(load_classifier("link").predict_logits(columns).tolist(), rows, strict=True)
    return [(logit, key) for logit, (key, _) in pairs if logit > 0]


def iter_windows(
    tracklets: Iterable[TrackletSummary],
) -> Iterator[tuple[Sequence[TrackletSummary], TrackletSummary]]:
    """Yield each of `tracklets`, which come in order of first frame, after the recent ones."""
    window: list[TrackletSummary] = []
    for tracklet in tracklets:
        window = [each for each in window if each.tail[-1, 0] + MAX_LINK_GAP > tracklet.head[0, 0]]
        yield window, tracklet
        window.append(tracklet)


def select_links(links: Iterable[tuple[float, int, int]]) -> dict[int, int]:
    """From (logit, earlier id, later id) to each tracklet's successor, the likeliest first."""
    successors, continuations = dict[int, int](), set[int]()
    for _, earlier, later in sorted(links, reverse=True):
        if earlier not in successors and later not in continuations:
            successors[earlier] = later
            continuations.add(later)
    return successors


def link_tracklets(tracklets: Iterable[TrackletSummary]) -> list[LinkedTrack]:
    """`tracklets` and the result are in order of first frame."""
    links, evidence = [], {}
    for window, tracklet in iter_windows(tracklets):
        evidence[tracklet.id] = tracklet.observations.evidence
        links += [(logit, key, tracklet.id) for logit, key in score_links(window, tracklet)]
    successors, tracks = select_links(links), []
    continuations = set(successors.values())
    for chain in ([key] for key in evidence if key not in continuations):
        while chain[-1] in successors:
            chain.append(successors[chain[-1]])
        tracks.append(LinkedTrack(tuple(chain), sum((evidence[key] for key in chain), Evidence())))
    return tracks
