from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tracklets import BLUE, make_evidence, make_frames, make_tracklet

from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.core.settings import DEFAULT_THRESHOLD, MAX_LINK_GAP, RenderOptions
from ovseg_cli.tracking.linking import link_tracklets
from ovseg_cli.tracking.online import OnlineLinker


def link_offline(tracklets):
    ordered = sorted(tracklets, key=lambda each: each.head[0, 0])
    return sorted(track.tracklet_ids for track in link_tracklets(ordered))


def link_online(tracklets):
    linker, chains = OnlineLinker(), {}
    for frame in make_frames(tracklets):
        finished = linker.finish_frame(frame, RenderOptions(), ("cat", "dog"), RejectionStats())
        for mask in finished.masks:
            for source in (each for each in frame.masks if each.box == mask.box):
                chains.setdefault(mask.track_id, {})[source.track_id] = None
    return sorted(map(tuple, chains.values()))


@pytest.fixture(params=[link_offline, link_online])
def link(request):
    return request.param


def test_an_object_is_linked_across_an_occlusion(link):
    assert link(
        [make_tracklet(1, (0, 0.1), (2, 0.4)), make_tracklet(2, (3.4, 0.6), (5, 0.85))]
    ) == [(1, 2)]


def test_a_lookalike_that_enters_after_another_has_left_is_new(link):
    first, second = make_tracklet(1, (0, 0), (3, 1)), make_tracklet(2, (3.5, 0), (6.5, 1))
    assert link([first, second]) == [(1,), (2,)]


def test_lookalikes_that_cross_while_hidden_are_told_apart_by_motion(link):
    tracklets = [
        make_tracklet(1, (0, 0.1), (2, 0.4)),
        make_tracklet(2, (0, 0.9), (2, 0.6)),
        make_tracklet(3, (3.4, 0.4), (5.4, 0.1)),
        make_tracklet(4, (3.4, 0.6), (5.4, 0.9)),
    ]
    assert link(tracklets) == [(1, 4), (2, 3)]


@pytest.mark.parametrize(
    ("start", "changes"),
    [(3.4, {"scene": 1}), (3.4, {"label": "dog"}), (6, {"color": BLUE}), (3 + MAX_LINK_GAP, {})],
)
def test_no_link_crosses_a_scene_a_class_a_color_or_a_long_gap(link, start, changes):
    later = make_tracklet(2, (start, 0.6), (start + 1.6, 0.85), **changes)
    assert link([make_tracklet(1, (0, 0.1), (2, 0.4)), later]) == [(1,), (2,)]


positions, durations = st.floats(0.1, 0.9), st.integers(1, 20)


@given(st.lists(st.tuples(st.integers(0, 60), durations, positions, positions), max_size=10))
def test_linking_partitions_tracklets_into_chains_in_order_of_time(rows):
    tracklets = {
        n: make_tracklet(n, (start / 10, left), ((start + length) / 10, right))
        for n, (start, length, left, right) in enumerate(rows, 1)
    }
    chains = link_offline(tracklets.values())
    assert sorted(n for chain in chains for n in chain) == list(tracklets)
    for earlier, later in (pair for chain in chains for pair in pairwise(chain)):
        assert tracklets[earlier].observations.last[0] < tracklets[later].observations.first[0]


def test_a_track_pools_its_tracklets_evidence_and_votes():
    total = make_evidence(2, "dog", hit_count=1) + make_evidence(1, "cat", hit_count=3)
    assert (total.label, total.hit_count, total.class_votes) == ("cat", 4, {"dog": 0.5, "cat": 1.5})


def test_probability_rises_with_evidence_and_falls_with_misses():
    probabilities = [make_evidence(logit).probability for logit in (-2, -1, 0, 1, 3)]
    assert probabilities == sorted(probabilities)
    assert probabilities[0] < DEFAULT_THRESHOLD < 0.8 < probabilities[-1]
    assert make_evidence(0, miss_count=3).probability < probabilities[2]


def test_online_ids_skip_no_number_for_a_track_under_the_threshold():
    weak = make_tracklet(1, (0, 0.2), (1, 0.2), logit=-2)
    [*_, frame] = make_frames([weak, make_tracklet(2, (0, 0.7), (1, 0.7))])
    stats = RejectionStats()
    finished = OnlineLinker().finish_frame(frame, RenderOptions(), ("cat",), stats)
    assert [(mask.track_id, mask.box[0]) for mask in finished.masks] == [(1, 130)]
    assert stats.refused == {"cat": weak.observations.evidence.probability}
