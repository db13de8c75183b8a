from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovseg_cli.core.masks import RasterMask
from ovseg_cli.detection.protocol import Detection
from ovseg_cli.tracking.association import (
    compute_match_affinity,
    find_nearest_detections,
    solve_assignment,
)
from ovseg_cli.tracking.deduplication import Deduplicator


def test_matching_is_best_overall_not_greedy():
    assert solve_assignment(np.array([[0.6, 0.5], [0.55, 0.0]])) == {0: 1, 1: 0}
    assert solve_assignment(np.array([[0.0, -0.5]])) == {}


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 10**6))
def test_no_other_matching_has_a_higher_total(rows, columns, seed):
    affinity = np.random.default_rng(seed).normal(size=(rows, columns)).astype(np.float32)
    matches = solve_assignment(affinity)
    square = np.pad(np.maximum(affinity, 0), ((0, 4 - rows), (0, 4 - columns)))
    best = max(square[range(4), order].sum() for order in permutations(range(4)))
    assert len(set(matches.values())) == len(matches)
    assert sum(affinity[pair] for pair in matches.items()) == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize(
    ("iou", "similarity", "is_same_class", "expected"),
    [
        (0.4, 0.9, True, True),
        (0.1, 0.9, True, False),
        (0.4, 0.2, True, False),
        (0.4, 0.9, False, False),
        (0.9, 0.2, False, True),
    ],
)
def test_a_partial_overlap_matches_only_a_lookalike(iou, similarity, is_same_class, expected):
    affinity = compute_match_affinity(iou, similarity, is_same_class=is_same_class, probability=0.5)
    assert (affinity > 0) == expected


def test_a_weak_detection_is_chosen_only_where_a_tracklet_is():
    boxes = np.array([[0.1, 0.1, 0.3, 0.3], [0.6, 0.6, 0.8, 0.8]])
    detections = [Detection(box, 0, 0.05, np.zeros(2)) for box in boxes]
    assert find_nearest_detections(
        detections, np.array([[0.62, 0.6, 0.82, 0.8], [0.4, 0, 0.5, 0.1]])
    ) == {1}


def make_span(start, stop):
    return RasterMask(np.s_[0:1, start:stop], np.ones((1, stop - start), bool))


@pytest.mark.parametrize(
    ("span", "label", "is_established", "expected"),
    [
        ((1, 11), "hat", True, False),  # a copy, of any class
        ((2, 5), "person", False, False),  # a part
        ((2, 5), "hat", False, True),
        ((2, 5), "person", True, True),  # one that has walked in front
        ((0, 22), "person", False, False),  # a group
        ((8, 18), "person", False, True),  # a neighbor
    ],
)
def test_copies_parts_and_groups_are_not_distinct(span, label, is_established, expected):
    deduplicator = Deduplicator()
    deduplicator.add_mask(make_span(0, 10), "person")
    assert (
        deduplicator.is_distinct(make_span(*span), label, is_established=is_established) == expected
    )
