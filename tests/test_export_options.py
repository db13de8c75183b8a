"""Filters, the split, variants, and exports that follow corrections."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import stored
from hypothesis import given
from hypothesis import strategies as st
from stored import CLASSES, LENGTH, read_files, read_video_names, shapes

from ovseg_cli.api import ExportOptions, OvsegError, Run
from ovseg_cli.formats.split import assign_subsets
from ovseg_cli.store.export_records import SplitRecord
from ovseg_cli.video.pyav_reader import PyAVReader

CLIP = "a & b"


@pytest.fixture
def run(tmp_path):
    return Run(stored.make_folder(tmp_path))


def add_clip(root, name, content, track_id=1):
    """Add a clip of five frames to `root/out`. Clips with the same `content` are copies."""
    video = root / f"{name}.mp4"
    if not (template := root / "template.mp4").exists():
        stored.save_grey_video(template, 5)
    # A trailing MP4 `free` box changes the digest, but not the frames.
    video.write_bytes(template.read_bytes() + b"\0\0\0\x09free" + bytes([content]))
    id_map = (shapes(0) == track_id) * np.uint8(track_id)
    stored.write_clip(root / "out", name, video, [id_map] * 5)
    return Run(root / "out")


def read_yolo_split(directory):
    """Return the subset of each image, by clip name and frame index."""
    paths = (directory / "yolo-detect").glob("images/*/*")
    return {(path.stem[:-6], int(path.stem[-5:])): path.parent.name for path in paths}


def read_coco_split(directory):
    split = {}
    for subset in ("train", "val"):
        document = json.loads((directory / f"coco/splits/{subset}.json").read_bytes())
        images = {image["id"]: image for image in document["images"]}
        assert sorted(entry["image_id"] for entry in document["annotations"]) == sorted(images)
        split |= {(i["file_name"].split("/")[0], i["frame_id"]): subset for i in images.values()}
    return split


def get_validation_clips(split):
    return {name for (name, _), subset in split.items() if subset == "val"}


@pytest.mark.parametrize(
    ("options", "expected_lengths", "expected_counts"),
    [
        (ExportOptions(min_score=0.4), {1: 6, 2: 6}, ("1 track,", "in 4 images, 0 of")),
        (ExportOptions(classes=[" GAP", "absent"]), {3: 6}, ("2 tracks,", "in 6 images, 2 of")),
        (ExportOptions(min_length=5, every=4), {1: 2, 2: 2}, ("1 track,", "in 2 images, 0 of")),
    ],
)
def test_filters_count_the_objects_that_they_leave_unlabelled(
    run, options, expected_lengths, expected_counts
):
    notes = run.export(["ytvis"], options, overlays=True)[run.out.export("ytvis")]
    assert notes[0].startswith("filtered by --")
    assert all(text in notes[1] for text in expected_counts)
    tracks = json.loads(run.out.export("ytvis").read_bytes())["annotations"]
    assert {track["track_id"]: len(track["areas"]) for track in tracks} == expected_lengths
    frames = list(PyAVReader(run.out.overlay(CLIP)))
    assert len(frames) == max(expected_lengths.values())
    assert (frames[0].image[70, 270].max() > 40) == (3 in expected_lengths)


def test_an_accepted_track_passes_any_min_score(run):
    with run.editing(CLIP) as editor:
        editor.accept(3)
    run.export(["ytvis"], ExportOptions(min_score=0.5))
    tracks = json.loads(run.out.export("ytvis").read_bytes())["annotations"]
    assert [track["track_id"] for track in tracks] == [1, 3]


def test_accepted_exports_only_fully_checked_clips_and_follows_the_review(run):
    options, directory = ExportOptions(accepted=True), run.out.path
    with run.editing(CLIP) as editor:
        editor.accept(1, 2)
    with pytest.raises(OvsegError, match="--accepted leaves no clip"):
        run.export(["ytvis"], options)
    with run.editing(CLIP) as editor:
        editor.drop(3)
    notes = run.export(["ytvis"], options)[directory / "ytvis.json"]
    assert read_video_names(directory) == [CLIP] and "incomplete: empty" in notes[1]
    with run.editing(CLIP) as editor:
        editor.undo()
    run.export()
    assert not (directory / "ytvis.json").exists()
    with run.editing("empty") as editor:
        editor.accept_all()
    run.export()
    assert read_video_names(directory) == ["empty"]


def test_segment_keeps_an_exports_filters(tmp_path):
    videos = [stored.save_grey_video(tmp_path / f"{n}.mp4", n) for n in (1, 2)]
    stored.run_job(videos[:1], directory := tmp_path / "out")
    with Run(directory).editing() as editor:
        editor.accept_all()
    Run(directory).export(["ytvis"], ExportOptions(accepted=True))
    stored.run_job(videos[1:], directory)
    assert read_video_names(directory) == ["1"]
    assert len(json.loads((directory / "burst.json").read_bytes())["sequences"]) == 2


def test_a_clip_that_was_not_searched_for_a_class_is_reported(run, tmp_path):
    stored.write_clip(run.out.path, "old", tmp_path / "greys.mp4", [0 * shapes(0)], {}, CLASSES[:3])
    [notes] = Run(run.out.path).export(["ytvis"]).values()
    assert "1 clip (old)" in notes[0] and "absent" in notes[0]


@given(st.lists(st.sets(st.integers(0, 99).map(str), min_size=1), min_size=1, max_size=6))
def test_a_clip_never_changes_its_subset(batches):
    record, digests, previous = SplitRecord(), set(), {}
    for batch in batches:
        digests |= batch
        subsets = assign_subsets(record, digests)
        assert previous.items() <= subsets.items() and subsets.keys() == digests
        validation_count = list(subsets.values()).count("val")
        assert abs(validation_count - len(digests) / 5) < 1
        assert validation_count or len(digests) == 1
        previous = subsets


def test_the_split_as_a_project_grows(tmp_path):
    run, formats, directory = add_clip(tmp_path, "a", 0), ["yolo-detect", "coco"], tmp_path / "out"
    add_clip(tmp_path, "a copy", 0).export(formats)
    in_time = {
        (name, n): "val" if n == 4 else "train" for name in ("a", "a copy") for n in range(5)
    }
    assert read_yolo_split(directory) == read_coco_split(directory) == in_time

    notes = add_clip(tmp_path, "b", 1, track_id=3).export()[directory / "coco"]
    assert f"the validation split has no {CLASSES[0]}" in notes[0]
    split = read_yolo_split(directory)
    assert get_validation_clips(split) == {"b"}

    for name, content in (("b copy", 1), ("c", 2), ("d", 3)):
        run = add_clip(tmp_path, name, content)
    run.out.index.unlink()
    run.export()
    assert split.items() < read_yolo_split(directory).items()
    assert get_validation_clips(read_coco_split(directory)) == {"b", "b copy"}

    run.export(options=ExportOptions(val_clips="a.mp4, c"))
    add_clip(tmp_path, "e", 4).export(["coco"])
    assert read_yolo_split(directory) == read_coco_split(directory)
    assert get_validation_clips(read_yolo_split(directory)) == {"a", "a copy", "c"}

    run.export(["coco"], ExportOptions(val_clips="d"), to=tmp_path / "fold")
    run.export()
    assert get_validation_clips(read_coco_split(tmp_path / "fold")) == {"d"}
    assert get_validation_clips(read_coco_split(directory)) == {"a", "a copy", "c"}


def test_a_split_without_training_clips_is_refused_and_not_remembered(run):
    with pytest.raises(OvsegError, match="--val-clips leaves no"):
        run.export(["coco"], ExportOptions(val_clips=[CLIP]))  # the other clip is its copy
    assert list(run.export(["coco"])) == [run.out.export("coco")]


def test_a_variant_leaves_the_exports_alone_and_is_named_when_outdated(run, tmp_path, caplog):
    run.export(["csv"])
    table, variant = run.out.path / "csv/tracks.csv", tmp_path / "variants/first"
    expected = table.read_bytes()
    run.export(["csv"], ExportOptions(min_score=0.2, clips=[CLIP]), overlays=True, to=variant)
    files = read_files(variant)
    assert table.read_bytes() == expected and b"gap" not in files["csv/tracks.csv"]
    assert [name for name in files if name.endswith(".mp4")] == [f"overlays/{CLIP}.mp4"]
    assert not any(bytes(tmp_path) in data for data in files.values())
    with run.editing("empty") as editor:
        editor.accept_all()
    run.export()
    assert not caplog.text
    with run.editing(CLIP) as editor:
        editor.relabel(1, "hoop")
    run.export()
    assert read_files(variant) == files and f"--to {variant}" in caplog.text
    run.export(to=variant)
    refreshed = (variant / "csv/tracks.csv").read_bytes()
    assert b"hoop" in refreshed and b"gap" not in refreshed
    other_run = Run(stored.make_folder(tmp_path / "other"))
    with pytest.raises(OvsegError, match="was not exported from"):
        other_run.export(["csv"], to=variant)
    for path in (run.out.path, run.out.path / "csv/inner", run.out.path / "tracks"):
        with pytest.raises(OvsegError, match="choose another --to"):
            other_run.export(["csv"], to=path)


def test_an_outdated_overlay_is_named_and_only_it_is_drawn_again(run, caplog):
    run.export(overlays=True)
    with run.editing(CLIP) as editor:
        editor.drop(1)
    run.export()
    assert f"overlays of {CLIP} predate" in caplog.text
    times = [run.out.overlay(name).stat().st_mtime_ns for name in (CLIP, "empty")]
    caplog.clear()
    run.export(overlays=True)
    assert run.out.overlay(CLIP).stat().st_mtime_ns != times[0] and not caplog.text
    assert run.out.overlay("empty").stat().st_mtime_ns == times[1]


def test_a_correction_decodes_no_frame_again_and_clears_the_trainers_cache(run, tmp_path):
    run.export(["yolo-detect"])
    directory = run.out.export("yolo-detect")
    (directory / "labels/train.cache").write_text("labels before the correction")
    images = read_files(directory / "images")
    (tmp_path / "greys.mp4").unlink()
    with run.editing(CLIP) as editor:
        editor.relabel(1, "absent")
    run.export()
    assert (directory / f"labels/train/{CLIP}_00000.txt").read_text().startswith("3 ")
    assert read_files(directory / "images") == images and len(images) == 2 * LENGTH
    assert not (directory / "labels/train.cache").exists()


def test_an_edited_export_blocks_no_other_format(run, ovseg):
    run.export(["csv", "ytvis"], ExportOptions(min_score=0.2))
    (table := run.out.path / "csv/tracks.csv").write_text("mine")
    with run.editing(CLIP) as editor:
        editor.relabel(1, "hoop")
    arguments = "--format", "mot", "--clip", CLIP, "--every", 2
    printed = ovseg("export", run.out.path, *arguments, fails="csv/tracks.csv differs")
    assert f"Note on mot: filtered by --clip {CLIP} --every 2." in printed
    assert "Note on ytvis.json: filtered by --min-score 0.2." in printed
    assert "The filters apply to mot." in printed
    assert table.read_text() == "mine" and "hoop" in run.out.export("ytvis").read_text()
    run.export(overwrite=True)
    assert table.read_text().count("hoop") == LENGTH and "gap" not in table.read_text()


def test_a_table_that_is_open_in_a_spreadsheet_delays_only_itself(run, monkeypatch):
    run.export(["mots", "ytvis"])
    table, replace_file = run.out.path / "mots/tracks.csv", os.replace
    with run.editing(CLIP) as editor:
        editor.drop(1)

    def replace_unless_open(source, target):
        if Path(target) == table:
            raise PermissionError(13, "Access is denied", str(source), 5, str(target))
        replace_file(source, target)

    with monkeypatch.context() as patches:
        patches.setattr(os, "replace", replace_unless_open)
        patches.setattr("time.sleep", lambda _: None)
        for formats in ([], ["burst"]):
            with pytest.raises(OvsegError, match=r"mots.tracks\.csv, which is open"):
                run.export(formats)
    assert len(json.loads(run.out.export("ytvis").read_bytes())["annotations"]) == 2
    assert run.out.export("burst").exists() and "<ring>" in table.read_text(encoding="utf-8")
    run.export()
    assert "<ring>" not in table.read_text(encoding="utf-8") and not run.out.replaced.exists()


def test_a_clip_filter_follows_a_renamed_clip(run):
    run.export(["ytvis"], ExportOptions(clips=CLIP))
    shutil.move(run.out.store(CLIP), run.out.store("renamed"))
    Run(run.out.path).export()
    assert read_video_names(run.out.path) == ["renamed"]


def test_an_export_without_a_checksum_is_kept_when_it_is_replaced(tmp_path):
    run = Run(shutil.copytree(Path(__file__).with_name("released") / "0.1.0", tmp_path / "out"))
    old_bytes = run.out.export("ytvis").read_bytes()
    with pytest.raises(OvsegError, match="--overwrite"):
        run.export()
    run.export(["ytvis"], overwrite=True)
    assert (run.out.replaced / "ytvis.1.json").read_bytes() == old_bytes
    old, new = json.loads(old_bytes), json.loads(run.out.export("ytvis").read_bytes())
    assert new["annotations"] == [track | {"accepted": False} for track in old["annotations"]]


@pytest.mark.parametrize(
    ("formats", "options", "message"),
    [
        (["csv"], {"clips": "nope"}, "has no clip 'nope': a & b, empty"),
        (["csv"], {"val_clips": "empty,nope"}, "has no clip 'nope'"),
        (["csv"], {"classes": "nope"}, "has no class 'nope'"),
        (["csv"], {"tolerance": 2}, "--tolerance needs"),
        (["csv"], {"every": 0}, "every is 0"),
    ],
)
def test_bad_options_write_nothing(run, formats, options, message):
    with pytest.raises(OvsegError, match=message):
        run.export(formats, ExportOptions(**options))
    assert not run.out.export("csv").exists()
