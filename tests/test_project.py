"""Changing a project: more classes, other settings, and clips that move or are renamed."""

import csv
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from scripted import (
    install_scripted_models,
    make_box_mask,
    read_exported_ids,
    read_labels,
    read_tracks,
    run_command,
    run_segment,
    save_clips,
)
from stored import index_masks, read_files, save_grey_video

from ovseg_cli.api import ExportOptions, OvsegError, Run
from ovseg_cli.pipeline import labelling
from ovseg_cli.store import updates
from ovseg_cli.store.index import Index

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).with_name("released") / "0.2.0"


@pytest.fixture(scope="module")
def original_project(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        install_scripted_models(monkeypatch)
        monkeypatch.chdir(directory := tmp_path_factory.mktemp("project"))
        save_clips(directory / "clips")
        run_segment("clips", "--classes", "cat", "--preset", "fast")
    return directory


@pytest.fixture(autouse=True)
def runs(original_project, tmp_path, monkeypatch):
    """Work in a copy of the project. Clips `a` and `b` each have the cats 1 and 2."""
    monkeypatch.chdir(shutil.copytree(original_project, tmp_path / "project"))
    return install_scripted_models(monkeypatch)


def edit_clip(clip, method, *arguments):
    with Run("out").editing(clip) as editor:
        getattr(editor, method)(*arguments)


def read_summary():
    with Path("out/summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["clip"]: row for row in csv.DictReader(file)}


@pytest.mark.parametrize("classes", ["dog", "dog,CAT"])
def test_only_a_new_class_is_labelled_and_earlier_tracks_stay(runs, classes):
    edit_clip("a", "relabel", 2, "lynx")
    before = read_tracks("a")
    run_segment("clips", "--classes", classes)
    assert runs == [(["dog"], "fast")] * 2
    assert read_labels("a") == {1: "cat", 2: "lynx", 3: "dog"}
    assert {key: read_tracks("a")[key] for key in before} == before
    assert (index_masks(Run("out"), "a")[0] == 3).sum() == 50 * 30  # the cat keeps 10 columns
    assert read_exported_ids()[0] == {"cat": 1, "lynx": 2, "dog": 3}
    edit_clip("a", "undo")
    assert read_tracks("a") == before
    run_segment("--classes", "dog,bird")
    assert runs[2:] == [(["dog", "bird"], "fast"), (["bird"], "fast")]


def test_a_class_inside_earlier_tracks_is_reported_and_overwrite_labels_all_together(capsys):
    run_segment("clips/a.mp4", "--classes", "collar")
    printed = capsys.readouterr()
    assert "Left out 1 that other tracks cover" in printed.out
    assert "1 clip was not searched for collar" in printed.err
    run_segment("clips/a.mp4", "--overwrite")
    assert sorted(read_labels("a").values()) == ["cat", "cat", "collar"]


def test_overwrite_replaces_one_clips_unchecked_tracks_and_undo_reverts_it(runs):
    edit_clip("a", "accept", 1)
    before = {clip: read_tracks(clip) for clip in "ab"}
    with pytest.raises(OvsegError, match="--preset from fast to best"):
        run_segment("clips/a.mp4", "--preset", "best")
    run_segment("clips/a.mp4", "--preset", "best", "--overwrite")
    after = read_tracks("a")
    assert list(after) == [1, 3] and after[1] == before["a"][1]
    assert (index_masks(Run("out"), "a")[0] == 3).sum() == 40 * 42
    assert read_tracks("b") == before["b"] and read_exported_ids()[1] == {"a": 1, "b": 2}
    save_grey_video(Path("clips/c.mp4"), 2)
    run_segment("clips")
    assert runs == [(["cat"], "best"), (["cat"], "fast")]
    assert [clip.preset for clip in Run("out").list_clips()] == ["best", "fast", "fast"]
    edit_clip("a", "undo")
    assert read_tracks("a") == before["a"] and Run("out").list_clips()[0].preset == "fast"
    edit_clip("a", "redo")
    assert read_tracks("a") == after


def test_a_dropped_track_does_not_return_but_may_be_another_class():
    edit_clip("a", "drop", 2)
    run_segment("clips/a.mp4", "--preset", "best", "--overwrite")
    assert read_labels("a") == {3: "cat"}
    edit_clip("a", "drop", 3)
    run_segment("clips/a.mp4", "--classes", "collar")
    assert read_labels("a") == {4: "collar"}


def test_a_correction_leaves_no_remnant_of_the_new_runs_duplicate():
    edit_clip("a", "redraw", 1, 2, {2: make_box_mask(1, 22, 20, 20, 20)})
    run_segment("clips/a.mp4", "--preset", "best", "--overwrite")
    assert list(read_labels("a")) == [1, 3]


def test_render_options_run_no_model_and_are_remembered(runs):
    before = read_tracks("a")
    run_segment("clips", "--threshold", 0.01)
    assert list(read_labels("a")) == [1, 2, 3]
    run_segment("--min-area", 2000)
    assert list(read_labels("a")) == [1, 3]
    run_segment("--reset", "--preset", "fast")
    assert read_tracks("a") == before and not runs


def test_an_overlay_is_drawn_again_only_if_a_threshold_changes_a_mask():
    run_segment("clips/a.mp4", "--overlay")
    before = (overlay := Path("out/overlays/a.mp4")).stat().st_mtime_ns, overlay.read_bytes()
    for _ in range(2):
        run_segment("clips/a.mp4", "--overlay", "--threshold", 0.31)
    assert overlay.stat().st_mtime_ns == before[0]
    run_segment("clips/a.mp4", "--overlay", "--threshold", 0.01)
    assert overlay.read_bytes() != before[1]


def test_a_region_crops_masks_and_can_change(runs):
    before = read_tracks("a")
    edit_clip("b", "accept", 2)
    run_segment("--region", "0,0,50,180")
    assert np.argwhere(index_masks(Run("out"), "a")[0]).max(0).tolist() == [79, 49]
    assert list(read_labels("a")) == [1] and list(read_labels("b")) == [1, 2]
    run_segment("--region", "(150,0) (319,0) (319,179)")
    masks = index_masks(Run("out"), "a")[0]
    assert masks[20, 200] == masks[59, 239] == 2 and not masks[59, 200] and 1 not in masks
    run_segment("--region", "none")
    assert read_tracks("a") == before and not runs


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ("1,2,3", "neither a box"),
        ("5,5,0,9", "no area"),
        ("0,0,5,5,10,10", "no area"),
        ("0.1,0.1,0.5,0.5", "fractions"),
        ("left", "--region takes"),
        ("400,0,10,10", "outside the 320×180 frame"),
    ],
)
def test_an_invalid_region_changes_nothing(region, message):
    before = read_files(Path("out"))
    with pytest.raises(OvsegError, match=message):
        run_segment("--region", region)
    assert read_files(Path("out")) == before


def test_a_causal_clip_gains_a_class_and_renders_with_a_higher_threshold(runs):
    run_segment("clips/a.mp4", "--classes", "cat", "--causal", out="causal")
    before = read_tracks("a", "causal")
    run_segment("--classes", "dog", out="causal")
    run_segment("--threshold", 0.8, out="causal")
    assert read_labels("a", "causal") == {1: "cat", 3: "dog"} and len(runs) == 2
    run_segment("--threshold", 0.3, out="causal")
    assert {key: read_tracks("a", "causal")[key] for key in before} == before
    with pytest.raises(OvsegError, match="more than its store contains"):
        run_segment("--threshold", 0.01, out="causal")


def test_a_moved_project_of_0_2_0_gains_a_class_and_keeps_its_history(monkeypatch):
    monkeypatch.setattr("scripted.SIZE_WH", (512, 288))
    out = shutil.copytree(RELEASED, Path("released")) / "out"
    before = read_tracks("walk", out)
    run_segment("released/videos/walk.mp4", "--classes", "bird", out=out)
    assert read_labels("walk", out) == {1: "Tabby", 4: "cup", 5: "bird"}
    assert read_exported_ids(out)[0] == {"bicycle": 1, "cat": 2, "Tabby": 3, "cup": 4, "bird": 5}
    Run(out).export(["coco"], ExportOptions(frames=True))  # finds `.take1.mp4` too
    run_segment("released/videos/walk.mp4", "--preset", "best", "--overwrite", out=out)
    assert {key: read_tracks("walk", out)[key] for key in before} == before
    with Run(out).editing("walk") as editor:
        editor.undo()
        editor.undo()
        assert read_tracks("walk", out) == before
        for _ in editor.get_history()[:-2]:
            editor.undo()
    assert read_labels("walk", out) == {1: "cat"}


@pytest.mark.parametrize("has_index", [True, False])
def test_a_renamed_file_is_the_same_clip(runs, has_index):
    edit_clip("a", "relabel", 1, "lynx")
    Path("clips/a.mp4").rename("clips/garden.mp4")
    if not has_index:
        Path("out/tracks/index.json").unlink()
    Run("out").export(["coco"], ExportOptions(frames=True))
    Path("clips").rename("videos")
    Path("videos/garden.mp4").rename("videos/park.mp4")
    run_segment("videos")
    assert read_exported_ids()[1] == {"a": 1, "b": 2} and not runs
    assert read_labels("park.mp4")[1] == "lynx"


def test_swapped_files_keep_their_clips(runs):
    for old, new in ("ac", "ba", "cb"):
        Path(f"clips/{old}.mp4").rename(f"clips/{new}.mp4")
    run_segment("clips")
    sources = {name: row["source"] for name, row in read_summary().items()}
    assert sources == {"a": "../clips/b.mp4", "b": "../clips/a.mp4"} and not runs


def test_a_copy_is_another_clip_and_each_keeps_its_corrections(capsys):
    shutil.copy("clips/a.mp4", "clips/copy.mp4")
    run_segment("clips")
    assert "copy has the same content as a" in capsys.readouterr().err
    edit_clip("copy", "relabel", 1, "lynx")
    Path("clips").rename("videos")
    Path("videos/a.mp4").rename("videos/z.mp4")
    run_segment("videos")
    sources = {name: Path(row["source"]).stem for name, row in read_summary().items()}
    assert sources == {"a": "z", "b": "b", "copy": "copy"}


def test_a_moved_project_exports_frames_and_holds_no_absolute_path(tmp_path, monkeypatch):
    run_segment()  # records this copy's paths
    monkeypatch.chdir(Path.cwd().rename(tmp_path / "moved"))
    Path("out/tracks/index.json").unlink()
    Run("out").export(["csv"], ExportOptions(frames=True))
    assert len(list(Path("out/csv").rglob("*.jpg"))) == 9
    assert read_summary()["a"]["source"] == "../clips/a.mp4"


def test_examples_and_exclusions_are_remembered_after_their_files_are_gone(runs):
    cv2.imwrite("widget.png", np.zeros((9, 9, 3), np.uint8))
    run_segment("clips/a.mp4", "--example", "widget=widget.png", "--exclude", "dog", out="other")
    Path("widget.png").unlink()
    run_segment("clips/b.mp4", out="other")
    with Run("other").store("a") as first, Run("other").store("b") as second:
        assert first.facts.fingerprint | {"video": ""} == second.facts.fingerprint | {"video": ""}
    run_segment("--classes", "widget,dog", out="other")
    assert read_labels("b", "other") == {1: "dog"} and runs[-1][0] == ["dog"]


@pytest.mark.parametrize("lost_files", ["index.json", "ids.json", "*.json"])
def test_ids_never_change(lost_files):
    edit_clip("b", "relabel", 1, "Van")
    edit_clip("a", "relabel", 1, "van")
    edit_clip("a", "relabel", 2, "bus")
    run_segment(save_grey_video(Path("clips/0.mp4"), 2), "--classes", "bird,VAN")
    run_command("clips", "rename", "out", "a", "z")
    expected = {"cat": 1, "Van": 2, "bus": 3, "bird": 4}, {"z": 1, "b": 2, "0": 3}
    assert read_exported_ids() == expected and read_labels("z") == {1: "Van", 2: "bus"}
    for path in Path("out/tracks").glob(lost_files):
        path.unlink()
    Run("out").export(overwrite=True)
    assert read_exported_ids() == expected


def test_a_removed_clip_keeps_its_store_and_its_id():
    edit_clip("b", "accept", 1)
    before = read_tracks("b")
    run_command("clips", "remove", "out", "b")
    Path("out/tracks/index.json").unlink()
    run_segment(save_grey_video(Path("c.mp4"), 2))
    assert read_exported_ids()[1] == {"a": 1, "c": 3} and list(read_summary()) == ["a", "c"]
    Path("out/tracks/replaced/b.1.sqlite").rename("out/tracks/b.sqlite")
    Run("out").export()
    assert read_exported_ids()[1] == {"a": 1, "b": 2, "c": 3} and read_tracks("b") == before


@pytest.mark.parametrize("name", ["B", "", ".x", "x/y", "..\\x", "x:y", "CON", "x ", "é" * 101])
def test_an_unusable_clip_name_is_refused(name):
    with pytest.raises(OvsegError, match=r"cannot name a clip|already has a clip"):
        Run("out").rename_clip("a", name)
    assert Run("out").clip_names == ["a", "b"]


def test_a_renamed_clip_keeps_its_overlay_and_is_not_labelled_again(runs):
    run_segment("--overlay")
    overlay = Path("out/overlays/a.mp4").read_bytes()
    run_command("clips", "rename", "out", "a", "=garden")
    run_segment("clips", "--overlay")
    assert read_files(Path("out/overlays"))["=garden.mp4"] == overlay and not runs
    assert list(read_summary()) == ["'=garden", "b"] and not Path("out/tracks/replaced").exists()


def test_the_list_shows_review_progress_and_the_summary_follows_each_edit(capsys):
    edit_clip("a", "relabel", 1, "lynx")
    edit_clip("b", "drop", 1)
    assert [row["tracks"] for row in read_summary().values()] == ["2", "1"]
    edit_clip("b", "accept", 2)
    run_command("clips", "list", "out")
    printed = capsys.readouterr().out
    assert "0 of 2 accepted, 1 corrected" in printed and "Fully checked: 1 of 2" in printed


def test_edits_work_while_frames_are_read(monkeypatch):
    monkeypatch.setattr("ovseg_cli.store.track_store.LOCK_TIMEOUT_SECONDS", 0.01)
    run, labels = Run("out"), []
    for frame in run.frames("a"):
        labels.append([frame.classes.index(track.label) for track in frame.tracks])
        with run.editing("a") as editor:
            if frame.index == 0:
                editor.relabel(1, "lynx")
            elif frame.index == 1:
                editor.drop(2)
    assert labels == [[0, 0], [1, 0], [1], [1]]


def test_checked_tracks_allow_more_frames_but_not_fewer_or_another_video():
    run_segment("clips/b.mp4", "--end", 0.1, "--overwrite")
    edit_clip("b", "accept", 3)
    accepted = read_tracks("b")[3]
    with pytest.raises(OvsegError, match="clips remove"):
        run_segment("clips/b.mp4", "--every", 2, "--overwrite")
    run_segment("clips/b.mp4", "--end", 10, "--overwrite")
    tracks = read_tracks("b")
    assert tracks[3] == accepted
    assert [list(track[3]) for track in tracks.values()] == [[0, 1, 2], [0, 1, 2, 3, 4], [3, 4]]
    save_grey_video(Path("clips/b.mp4"), 2)
    with pytest.raises(OvsegError, match="has changed since"):
        run_segment("clips", "--overwrite")
    assert read_tracks("b") == tracks


@pytest.mark.parametrize(
    ("owner", "function"),
    [(labelling, "_check_whole"), (updates.rendering, "render_store"), (Index, "synchronize")],
)
@pytest.mark.parametrize("options", [("--classes", "dog"), ("--preset", "best", "--overwrite")])
def test_an_interrupted_command_is_completed_by_the_same_one(owner, function, options):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    edit_clip("a", "accept", 1)
    run_segment(*options, out=shutil.copytree("out", "expected"))
    states = read_tracks("a"), read_tracks("a", "expected")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(owner, function, interrupt)
        run_segment(*options)
    assert read_tracks("a") == states[function == "synchronize"]
    run_segment(*options)
    assert Path("out/ytvis.json").read_bytes() == Path("expected/ytvis.json").read_bytes()


def test_an_interrupted_rename_keeps_the_id():
    Path("out/tracks/a.sqlite").rename("out/tracks/z.sqlite")
    run_segment("clips")
    assert read_exported_ids()[1] == {"z": 1, "b": 2}


def test_a_correction_made_while_a_clip_is_relabelled_stays(monkeypatch):
    def correct_clips(*_):
        edit_clip("a", "relabel", 2, "lynx")
        edit_clip("b", "drop", 2)

    monkeypatch.setattr(labelling, "_check_whole", correct_clips)
    run_segment("clips/a.mp4", "--preset", "best", "--overwrite")
    assert read_labels("a") == {2: "lynx", 3: "cat"} and read_summary()["b"]["tracks"] == "1"


def test_a_namesake_joins_and_a_changed_video_needs_overwrite():
    namesake = save_grey_video(Path("more/a.mp4"), 2)
    run_segment(namesake)
    [*_, name] = clip_ids = read_exported_ids()[1]
    assert name.startswith("a-") and clip_ids == {"a": 1, "b": 2, name: 3}
    save_grey_video(namesake, 3)
    with pytest.raises(OvsegError, match="changed: video"):
        run_segment(namesake)
    run_segment(namesake, "--overwrite")
    assert [clip.frame_count for clip in Run("out").list_clips()] == [4, 5, 3]
    assert read_exported_ids()[1] == clip_ids
