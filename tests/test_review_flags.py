import numpy as np
import pytest
import stored

from ovseg_cli.api import Run
from ovseg_cli.core.results import TrackSummary
from ovseg_cli.review.flags import TrackRanker, rank_tracks_for_review
from ovseg_cli.review.trajectory import Trajectory


@pytest.fixture
def run(tmp_path):
    masks = np.zeros((12, 180, 320), np.uint8)
    for index, canvas in enumerate(masks):
        canvas[0:10, 0:10] = 1
        canvas[20:30, 0 : 10 if index < 7 else 40] = 2
        canvas[40:50, 0:10] = 3 * (index not in (1, 4, 5, 6, 7, 8))
        canvas[60:70, 0:10] = 4
        canvas[100:140:2, 20 * index : 20 * index + 40] = 5
        canvas[101:140:2, 200 - 18 * index : 240 - 18 * index] = 6
    tracks = {key: TrackSummary(key, "cat", 0.9) for key in range(2, 7)}
    tracks |= {1: TrackSummary(1, "cat", 0.3), 4: TrackSummary(4, "cat", 0.9, ("fox", 0.9))}
    video = stored.save_grey_video(tmp_path / "clip.mp4", 1)
    stored.write_clip(tmp_path, "clip", video, masks, tracks)
    return Run(tmp_path)


def test_each_flag_names_its_frame(run):
    with run.store() as store:
        reviews = rank_tracks_for_review(store)
    assert {review.id: [(f.text, f.frame) for f in review.flags] for review in reviews} == {
        1: [("low score", 6)],
        2: [("drift at frame 7", 7)],
        3: [("possible id switch: back after 5 frames", 9), ("gap after frame 0", 0)],
        4: [("disputed class: fox?", 6)],
        5: [("possible id switch with #6", 5)],
        6: [("possible id switch with #5", 5)],
    }
    assert [review.id for review in reviews][:3] == [2, 1, 3]


def test_incremental_ranking_equals_a_full_one(run):
    ranker = TrackRanker()
    with run.store() as store, run.editing() as editor:
        for edit, changed_ids in (
            (lambda: editor.split(5, 3), [5]),
            (lambda: editor.relabel(6, "dog"), []),
            (editor.undo, []),
            (lambda: editor.merge(7, 3), [7]),
            (lambda: editor.drop(6), []),
            (editor.undo, []),
        ):
            before = ranker.rank_tracks(store)
            edit()
            ranker.invalidate_tracks(changed_ids)
            assert before != ranker.rank_tracks(store) == rank_tracks_for_review(store)


def test_overlapping_tracks_share_sample_frames():
    def sample_frames(frames):
        return Trajectory.from_rows([(n, 1, 0, 0, 1, 1) for n in frames], 3).sample_frames

    assert sample_frames(range(3, 303, 3)) == sample_frames(range(12, 306, 3)) == [96, 192, 288]
    assert sample_frames([9]) == [9]
