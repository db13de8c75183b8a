"""The edit journal and the corrections that need no model, on small stores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from striped_stores import FRAME_COUNT, HEIGHT, create_editor, create_store, make_mask, read_owners
from tracklets import BLUE, make_frames, make_tracklet

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.results import TrackSummary
from ovseg_cli.core.settings import RenderOptions
from ovseg_cli.store.edits import StoreEditor
from ovseg_cli.store.journal import Journal
from ovseg_cli.store.review_state import (
    ReviewProgress,
    get_locked_tracks,
    iter_dropped_masks,
    read_review_state,
)
from ovseg_cli.store.writers import WholeClipWriter


@pytest.fixture
def editor(tmp_path):
    editor = create_editor(tmp_path / "clip.sqlite")
    yield editor
    editor.store.close()


def read_state(editor):
    store = editor.store
    return store.tracks(), read_owners(store).tolist(), editor.get_accepted_tracks(), store.revision


track_ids, frames = st.integers(1, 5), st.integers(0, FRAME_COUNT - 1)
drawn_masks = st.integers(0, 30).map(lambda left: dict.fromkeys((2, 3), make_mask(left, left + 12)))
operations = st.one_of(
    st.tuples(st.sampled_from(["accept", "unaccept", "drop"]), track_ids),
    st.tuples(st.just("merge"), track_ids, track_ids),
    st.tuples(st.just("split"), track_ids, frames),
    st.tuples(st.just("trim"), track_ids, frames, frames),
    st.tuples(st.just("relabel"), track_ids, st.just("dog")),
    st.tuples(st.just("redraw"), st.one_of(track_ids, st.just("dog")), st.just(2), drawn_masks),
)


def is_valid_operation(owners, locked, kind, target, *values):
    """Decide from the masks alone whether the editor must perform an operation."""
    is_present = (owners == target).any(1) if target != "dog" else np.ones(FRAME_COUNT, bool)
    match kind, values:
        case "merge", [other]:
            return is_present.any() and other != target and other in owners
        case "split", [frame]:
            return is_present[:frame].any() and is_present[frame:].any()
        case "trim", [first, last]:
            return is_present[first : last + 1].any()
        case "redraw", [frame, masks]:
            columns = owners[frame, masks[frame].region[1]]
            return is_present.any() and np.isin(columns, [*locked - {target}]).mean() <= 0.9
    return is_present.any()


@given(st.lists(operations, max_size=8))
def test_any_edits_undo_and_redo_and_change_no_unnamed_locked_track(tmp_path_factory, sequence):
    editor = create_editor(tmp_path_factory.mktemp("journal") / "clip.sqlite")
    with editor.store as store:
        states = [read_state(editor)]
        for kind, *arguments in sequence:
            before, locked = read_owners(store), get_locked_tracks(store)
            if not is_valid_operation(before, locked, kind, *arguments):
                with pytest.raises(OvsegError):
                    getattr(editor, kind)(*arguments)
                assert read_state(editor) == states[-1]
                continue
            result = getattr(editor, kind)(*arguments)
            states.append(read_state(editor))
            after = read_owners(store)
            changed = {
                (track, frame)
                for frame, column in np.argwhere(before != after).tolist()
                for track in {before[frame, column], after[frame, column]} - {0}
            }
            assert changed == {
                (track, frame)
                for track, spans in result.changes.items()
                for first, last in spans
                for frame in range(first, last + 1)
            }
            assert not result.changes.keys() & locked - set(result.tracks)
            assert store.tracks().keys() == set(after.flat) - {0}
        for expected in reversed(states[:-1]):
            editor.undo()
            assert read_state(editor) == expected
        with pytest.raises(OvsegError, match="nothing to undo"):
            editor.undo()
        for expected in states[1:]:
            editor.redo()
            assert read_state(editor) == expected
        with pytest.raises(OvsegError, match="nothing to redo"):
            editor.redo()


def test_the_history_lists_undone_edits_until_the_next_edit(editor):
    editor.accept(1)
    editor.trim(2, 1, 3)
    editor.split(3, 4)
    editor.undo()
    assert str(editor.undo()) == "Undone: Removed frames 1 to 3 from track 2."
    history = [(entry.kind, entry.changes, entry.is_undone) for entry in editor.get_history()]
    assert history == [
        ("accept", {}, False),
        ("trim", {2: [(1, 3)]}, True),
        ("split", {3: [(4, 5)], 4: [(4, 5)]}, True),
    ]
    editor.drop(3)
    assert [entry.kind for entry in editor.get_history()] == ["accept", "drop"]
    dropped = [(frame, label, mask.box) for frame, label, mask in iter_dropped_masks(editor.store)]
    assert dropped == [(frame, "cat", (20, 0, 10, HEIGHT)) for frame in range(FRAME_COUNT)]


def test_two_masks_for_the_same_frame_give_different_revisions(editor):
    editor.redraw(3, 0, {0: make_mask(20, 32)})
    revision = editor.store.revision
    editor.undo()
    editor.redraw(3, 0, {0: make_mask(20, 34)})
    assert editor.store.revision != revision


def test_other_modules_record_rows_tables_and_metadata_without_locking_tracks(editor):
    store, execute = editor.store, editor.store.database.execute

    def read_all():
        rows = execute("SELECT * FROM clip ORDER BY key").fetchall()
        return read_state(editor), rows, store.disputes(), store.has_table("extra")

    editor.accept(1)
    before, saved = read_all(), {"tables": ["disputes", "extra"], "metadata_keys": ["name", "new"]}
    with Journal(store).record("replace", **saved) as edit:
        edit.is_correction = False
        store.delete_tracks([2, 3])
        store.put_track(TrackSummary(9, "dog", 0.5, ("fox", 0.9)))
        store.put_mask(0, make_mask(10, 40, 9))
        execute("CREATE TABLE extra (value)")
        execute("REPLACE INTO clip VALUES ('name', '\"other\"'), ('new', '1')")
    after = read_all()
    assert list(store.tracks()) == [1, 9] and get_locked_tracks(store) == {1}
    for _ in range(2):
        editor.undo()
        assert read_all() == before
        editor.redo()
        assert read_all() == after


def test_an_exception_rolls_an_edit_back_and_keeps_redo(editor):
    editor.drop(1)
    editor.undo()
    before = read_state(editor)
    with pytest.raises(KeyboardInterrupt), Journal(editor.store).record("replace"):
        editor.store.delete_tracks([2])
        raise KeyboardInterrupt
    assert read_state(editor) == before and editor.redo().tracks == [1]


def test_acceptance_toggles_and_unchecked_masks_clear_it(editor):
    editor.accept_all()
    assert editor.get_progress() == ReviewProgress(3, 3, 3, is_complete=True)
    editor.unaccept(2)
    assert editor.get_progress() == ReviewProgress(3, 2, 2, is_complete=False)
    assert "needs checking again" in str(editor.merge(1, 2))
    editor.split(3, 3)
    editor.redraw(3, 0, {0: make_mask(20, 35)})
    assert editor.get_accepted_tracks() == {3, 4}
    editor.merge(3, 4)
    assert editor.get_accepted_tracks() == {3}
    editor.redraw(3, 0, dict.fromkeys((0, 1), make_mask(20, 36)))
    assert editor.get_accepted_tracks() == set()


def test_a_clip_without_tracks_is_checked_only_once_accepted(tmp_path):
    editor = create_editor(tmp_path / "empty.sqlite", [[]] * FRAME_COUNT)
    with editor.store:
        assert not editor.get_progress().is_complete
        editor.accept_all()
        with Journal(editor.store).record("render") as edit:
            edit.is_correction = False
        assert editor.get_progress().is_complete
        editor.unaccept_all()
        assert not editor.get_progress().is_complete


def test_a_drop_or_a_trim_restores_what_an_added_track_covered(editor):
    tracks, owners, *_ = read_state(editor)
    result = editor.redraw("dog", 0, dict.fromkeys(range(FRAME_COUNT), make_mask(5, 20)))
    assert "Took pixels from track 2 on frames 0 to 5" in result.message
    assert list(editor.store.tracks()) == [1, 3, 4]
    editor.trim(4, 0, 1)
    assert read_owners(editor.store)[:2].tolist() == owners[:2]
    editor.drop(4)
    assert read_state(editor)[:2] == (tracks, owners)


def test_a_locked_track_is_covered_only_if_named_and_its_drawn_frames_are_kept(editor):
    editor.redraw(2, 1, {1: make_mask(10, 19)})
    masks = dict.fromkeys(range(3), make_mask(10, 15))
    with pytest.raises(OvsegError, match="--take-from 2"):
        editor.redraw("dog", 0, masks)
    result = editor.redraw("dog", 0, masks, take_from=[2])
    assert result.changes == {2: [(0, 0), (2, 2)], 4: [(0, 0), (2, 2)]}


def test_drawn_and_removed_frames_follow_splits_and_merges(editor):
    editor.redraw(1, [0, 5], dict.fromkeys((0, 5), make_mask(0, 9)))
    editor.trim(1, 1, 1)
    editor.split(1, 4)
    editor.merge(2, 4)
    state = read_review_state(editor.store)
    assert (state.drawn_frames[1], state.drawn_frames[2]) == ({0}, {5})
    assert state.removed_spans[1] == [(1, 1), (4, 5)] and (1, 1) in state.removed_spans[2]


def test_a_promoted_candidate_goes_behind_other_tracks_and_keeps_its_id(tmp_path):
    tracklets = [
        make_tracklet(1, (0, 0.2), (1.5, 0.575)),
        make_tracklet(2, (0, 0.5), (1.5, 0.5), y=0.6, logit=-1.5, color=BLUE),
    ]
    with create_store(tmp_path / "clip.sqlite") as store:
        writer, editor = WholeClipWriter(store, RenderOptions()), StoreEditor(store)
        writer.add_frames(make_frames(tracklets))
        writer.finish()
        writer.commit()
        [candidate] = editor.list_candidates()
        assert editor.list_candidates(min_score=candidate.score + 0.01) == []
        result = editor.promote(candidate.id)
        assert result.changes == {2: [(candidate.first_frame, candidate.last_frame)]}
        assert max(frame.to_arrays().sum(0).max() for frame in store.frames(())) == 1
        assert editor.list_candidates() == [] and get_locked_tracks(store) == {2}
        with pytest.raises(OvsegError, match="no candidate"):
            editor.promote(candidate.id)
        editor.undo()
        assert editor.promote(candidate.id).new_tracks == [2]


def test_numpy_integers_work_as_ids_and_frames(editor):
    one, two, four = np.array([1, 2, 4])
    assert editor.trim(one, one, two).changes == {1: [(1, 2)]}
    assert editor.split(two, four).changes == {2: [(4, 5)], 4: [(4, 5)]}
