"""What 0.2.0 stored opens whole, and survives this version's commands."""

import hashlib
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from stored import get_states, read_files, read_video_names, run_job, save_grey_video

from ovseg_cli.api import OvsegError, Run
from ovseg_cli.store.review_state import read_review_state

FIXTURE = Path(__file__).with_name("released") / "0.2.0"


@pytest.fixture
def output_directory(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "copy") / "out"


def compute_label_digest(store_path):
    queries = "SELECT * FROM tracks ORDER BY track", "SELECT * FROM masks ORDER BY frame, track"
    with closing(sqlite3.connect(store_path)) as database:
        rows = [database.execute(query).fetchall() for query in queries]
    return hashlib.sha256(repr(rows).encode()).hexdigest()[:16]


def read_exported_labels(output_directory):
    annotations = json.loads((output_directory / "ytvis.json").read_bytes())["annotations"]
    keys = "segmentations", "track_id", "category_id", "video_id"
    mots = (output_directory / "mots/walk.txt").read_bytes()
    return mots, [[annotation[key] for key in keys] for annotation in annotations]


def test_the_fixture_contains_no_machine_path():
    contents = b"".join(read_files(FIXTURE).values())
    assert set(re.findall(rb"((?:/[\w.-]+)+)/[\w.]+\.mp4", contents)) == {b"/videos"}


def test_corrections_and_exports_open_whole(output_directory):
    run = Run(output_directory)
    assert [(track.id, track.label) for track in run.tracks("walk")] == [(1, "Tabby"), (4, "cup")]
    assert [len(frame.masks) for frame in run.frames("walk")] == [1, 1, 1, 2, 1, 1]
    with run.editing("walk") as editor:
        assert editor.get_accepted_tracks() == {1}
        assert read_review_state(editor.store).drawn_frames[4] == {4}
    (output_directory / "tracks/.take1.sqlite").unlink()  # 0.2.0's exports omit it
    expected = read_exported_labels(output_directory)
    assert [path.name for path in run.export()] == ["ytvis.json", "burst.json", "mots", "csv"]
    assert read_exported_labels(output_directory) == expected


def test_every_kind_of_edit_undoes(output_directory):
    history = json.loads((FIXTURE / "digests-before-edits.json").read_bytes())
    kinds = {"accept", "add", "drop", "fix", "merge", "relabel", "split"}
    assert {kind for kind, _ in history} == kinds
    with Run(output_directory).editing("walk") as editor:
        for _, expected_digest in reversed(history):
            editor.undo()
            assert compute_label_digest(output_directory / "tracks/walk.sqlite") == expected_digest
        with pytest.raises(OvsegError, match="nothing to undo"):
            editor.undo()


def test_a_hidden_store_is_found_and_exported(output_directory):
    run = Run(output_directory)
    assert run.clip_names == [".take1", "walk"]
    run.export()
    assert read_video_names(output_directory) == ["walk", ".take1"]


def test_a_new_clip_joins_after_an_upgrade(output_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("ovseg_cli.pipeline.segmenter.version", lambda _: "99.0")
    expected_digest = compute_label_digest(output_directory / "tracks/walk.sqlite")
    videos = [output_directory.parent / "videos" / name for name in ("walk.mp4", ".take1.mp4")]
    report = run_job([*videos, save_grey_video(tmp_path / "new.mp4")], output_directory)
    assert list(get_states(report).values()) == ["already labelled"] * 2 + ["labelled"]
    assert read_video_names(output_directory) == ["walk", ".take1", "new"]
    assert compute_label_digest(output_directory / "tracks/walk.sqlite") == expected_digest


def test_an_added_file_stays_and_unmodified_files_are_deleted(output_directory):
    (notes := output_directory / "mots/notes.txt").write_text("mine")
    (output_directory / "tracks/walk.sqlite").unlink()
    Run(output_directory).export()
    assert sorted(p.name for p in notes.parent.iterdir() if p.is_file()) == [
        ".take1.txt",
        "notes.txt",
        "tracks.csv",
    ]
    assert not (output_directory / "tracks/replaced").exists()


def test_a_modified_file_is_moved_aside(output_directory, caplog):
    (output_directory / "mots/walk.txt").write_text("mine")
    with pytest.raises(OvsegError, match="--overwrite"):
        Run(output_directory).export()
    Run(output_directory).export(overwrite=True)
    assert (output_directory / "tracks/replaced/mots/walk.1.txt").read_text() == "mine"
    assert (
        "walk.1.txt" in caplog.text
        and "mine" not in (output_directory / "mots/walk.txt").read_text()
    )


def test_a_summary_and_an_overlay_without_manifests_are_kept(output_directory):
    modified = {name: output_directory / name for name in ("summary.csv", "overlays/walk.mp4")}
    for path in modified.values():
        path.write_bytes(path.read_bytes() + b"mine")
    expected = {path.read_bytes() for path in modified.values()}
    with Run(output_directory).editing("walk") as editor:
        editor.undo()
    run_job([output_directory.parent / "videos/walk.mp4"], output_directory, overlays=True)
    assert set(read_files(output_directory / "tracks/replaced").values()) == expected
