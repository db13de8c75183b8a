"""Rendering a store again with another threshold, among corrections."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tracklets import BLUE, FRAME_RATE, make_frames, make_rectangle, make_tracklet

from ovseg_cli.api import OvsegError
from ovseg_cli.core.settings import RenderOptions
from ovseg_cli.store.edits import StoreEditor
from ovseg_cli.store.journal import Journal
from ovseg_cli.store.rendering import render_store
from ovseg_cli.store.review_state import read_review_state
from ovseg_cli.store.track_store import ClipMetadata, TrackStore
from ovseg_cli.store.writers import WholeClipWriter
from ovseg_cli.video.source import Source

# A likely object in two tracklets, an unlikely one that it passes over, and one in between.
TRACKLETS = [
    make_tracklet(1, (0, 0.2), (0.6, 0.35)),
    make_tracklet(2, (0, 0.5), (1.5, 0.5), y=0.6, logit=-1.5, color=BLUE),
    make_tracklet(3, (0, 0.8), (1.5, 0.8), y=0.2, logit=0.7, label="dog"),
    make_tracklet(4, (0.8, 0.4), (1.5, 0.575)),
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_store(tmp_path_factory.mktemp("rendering") / "clip.sqlite", TRACKLETS)


def write_store(path, tracklets):
    facts = ClipMetadata("clip", "clip.mp4", FRAME_RATE, ["cat", "dog"], {"video": ""})
    with TrackStore.create(path, facts, Source(path)) as store:
        writer = WholeClipWriter(store, RenderOptions())
        writer.add_frames(make_frames(tracklets))
        writer.finish()
        writer.commit()
    return path


def render(store, threshold, **options):
    with Journal(store).record("render") as edit:
        edit.is_correction = False
        render_store(store, RenderOptions(threshold, **options))


def read_masks(store):
    frames = store.frames(())
    return {(f.index, m.track_id): m.runs.tobytes() for f in frames for m in f.masks}


def test_a_threshold_keeps_or_drops_whole_tracks_and_ids_are_stable(original, tmp_path):
    with TrackStore(shutil.copy(original, tmp_path / "copy.sqlite")) as store:
        first = read_masks(store)
        assert store.track_lengths() == {1: 15, 2: 16}
        render(store, 0.01)
        assert store.track_lengths() == {1: 15, 2: 16, 3: 16}
        render(store, 0.01, class_thresholds={"dog": 0.99})
        assert store.track_lengths() == {1: 15, 3: 16} and "dog" in store.tally.refused
        render(store, RenderOptions().threshold)
        assert read_masks(store) == first
        StoreEditor(store).split(1, 5)
        assert list(store.tracks()) == [1, 2, 4]  # 3 belongs to the track under the threshold


track_ids = st.integers(1, 4)
steps = st.one_of(
    st.tuples(st.just("render"), st.sampled_from([0.01, 0.4, 0.999])),
    st.tuples(st.sampled_from(["accept", "drop"]), track_ids),
    st.tuples(st.just("merge"), track_ids, track_ids),
    st.tuples(st.just("split"), track_ids, st.just(10)),
    st.tuples(st.just("redraw"), st.one_of(track_ids, st.just("cat")), st.integers(10, 15)),
    st.tuples(st.just("undo")),
)


@given(st.lists(steps, min_size=3, max_size=8))
def test_rendering_changes_no_locked_track_and_masks_never_overlap(
    original, tmp_path_factory, sequence
):
    with TrackStore(
        shutil.copy(original, tmp_path_factory.mktemp("edits") / "copy.sqlite")
    ) as store:
        editor = StoreEditor(store)
        for kind, *values in sequence:
            if kind == "render":
                locked, before = read_review_state(store).locked, read_masks(store)
                render(store, *values)
                after = read_masks(store)
                changed = {key[1] for key in before | after if before.get(key) != after.get(key)}
                assert not changed & locked
            else:
                masks = [{values[1]: make_rectangle(0, 85, 45, 30, 20)}] if kind == "redraw" else []
                try:
                    getattr(editor, kind)(*values, *masks)
                except OvsegError as error:
                    assert any(
                        text in str(error)
                        for text in (
                            "no track",
                            "two different",
                            "nothing to",
                            "empty",
                            "hidden by",
                        )
                    )
            for frame in store.frames(()):
                assert np.max(frame.to_arrays().sum(0)) <= 1


@pytest.mark.parametrize("seed", range(5))
def test_rendering_only_what_a_threshold_changes_equals_rendering_everything(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "clip.sqlite"
    tracklets = [
        make_tracklet(key, (0, x0), (0.5, x1), y=0.3 + y / 2, logit=5 * logit - 2)
        for key, (x0, x1, y, logit) in enumerate(rng.uniform(0.1, 0.7, (14, 4)), 1)
    ]
    write_store(path, tracklets)
    with TrackStore(shutil.copy(path, tmp_path / "copy.sqlite")) as full, TrackStore(path) as store:
        previous, seen = RenderOptions(), set()
        for threshold in (0.01, 0.5, 0.2, 0.6, 0.3):
            render(full, threshold)
            with store.database:
                render_store(store, RenderOptions(threshold), previous)
            assert read_masks(store) == read_masks(full)
            previous = RenderOptions(threshold)
            seen.add(len(store.tracks()))
        assert len(seen) > 2
