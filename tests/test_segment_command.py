import json
import shutil
import sqlite3
import subprocess
import sys
from itertools import pairwise

import footage
import numpy as np
import pytest
from pycocotools import mask as coco
from stored import run_failing_command
from trackeval.datasets import BURST, YouTubeVIS
from trackeval.metrics import HOTA

from ovseg_cli.core.atomic import claiming
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.video.frames import Frame
from ovseg_cli.video.palette import track_colour
from ovseg_cli.video.pyav_reader import PyAVReader


def read(path):
    return json.loads(path.read_bytes())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def load_with_trackeval(reader, truth, predictions, folder, subfolder=""):
    for place, document in (
        (f"gt/{subfolder}", truth),
        (f"run/{subfolder}/ours/data", predictions),
    ):
        (folder / place).mkdir(parents=True)
        (folder / place / "file.json").write_text(json.dumps(document))
    return reader(
        {"GT_FOLDER": f"{folder}/gt/", "TRACKERS_FOLDER": f"{folder}/run/", "SPLIT_TO_EVAL": "val"}
    )


def hota(dataset, sequence, name):
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("ours", sequence), name)
    return HOTA().eval_sequence(data)["HOTA"].mean(), data["num_gt_dets"]


def test_ytvis_holds_the_cat_and_trackeval_reads_it(labelled, tmp_path):
    document = read(labelled / "ytvis.json")
    assert document["videos"][0]["file_names"] == [f"walk/{n:05d}.jpg" for n in range(10)]
    assert [category["name"] for category in document["categories"]] == ["bicycle", "cat"]
    [track] = document["annotations"]
    assert (track["id"], track["category_id"]) == (1, 2) and 0 < track["score"] < 1
    masks = [coco.frPyObjects(mask, *mask["size"]) for mask in track["segmentations"]]
    assert coco.area(masks).tolist() == track["areas"]
    assert coco.toBbox(masks).tolist() == track["bboxes"]

    truth = footage.cat_walk(range(150, 230, 8))[1]
    encoded = [coco.encode(np.asfortranarray(mask, np.uint8)) for mask in truth]
    wanted = [mask | {"counts": mask["counts"].decode()} for mask in encoded]
    results = [{"video_id": 1, "category_id": 2, "score": 1, "segmentations": wanted}]
    dataset = load_with_trackeval(YouTubeVIS, document, results, tmp_path, "youtube_vis_val")
    score, masks_read = hota(dataset, "walk", "cat")
    assert score > 0.85 and masks_read == 10


def test_burst_holds_the_same_masks_and_trackeval_reads_it(labelled, tmp_path):
    document = read(labelled / "burst.json")
    dataset = load_with_trackeval(BURST, document, document, tmp_path)
    assert hota(dataset, "train-ovseg-walk", dataset.class_list[0]) == (pytest.approx(1), 10)
    theirs = [entry["segmentation"]["counts"] for entry in dataset.gt_data["annotations"]]
    ours = read(labelled / "ytvis.json")["annotations"][0]["segmentations"]
    assert theirs == [coco.frPyObjects(mask, *mask["size"])["counts"].decode() for mask in ours]


def test_the_overlay_tints_the_cat_only_and_keeps_size_and_timing(labelled, cat_clip):
    source, drawn = (list(PyAVReader(path)) for path in (cat_clip, labelled / "overlays/walk.mp4"))
    assert [f.seconds for f in drawn] == pytest.approx([f.seconds for f in source], abs=1e-4)
    before, after = (frames[5].image.astype(float) for frames in (source, drawn))
    on_cat, far_away = np.s_[120:170, 165:215], np.s_[:, 400:]
    tinted = 0.6 * before[on_cat] + 0.4 * np.array(track_colour(1))
    assert np.abs(after[on_cat] - tinted).mean() < 6
    assert np.abs(after[far_away] - before[far_away]).mean() < 8


def test_the_store_is_plain_versioned_sqlite(labelled, tmp_path):
    path = shutil.copy(labelled / "tracks/walk.sqlite", tmp_path / "copy.sqlite")
    database = sqlite3.connect(path)
    rows = database.execute(
        "SELECT seconds, quality FROM frames JOIN masks USING (frame)"
    ).fetchall()
    assert [seconds for seconds, _ in rows] == pytest.approx(np.arange(10) / 24, abs=1e-4)
    assert all(0.5 < quality <= 1 for _, quality in rows)
    database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(OvsegError, match="newer ovseg"):
        TrackStore(path)


def test_a_folder_of_awkward_clips_with_awkward_classes(ovseg, labelled, cat_clip, tmp_path):
    for name in ("in/a/[red]walk é.mp4", "in/b/[red]walk é.mp4"):
        (tmp_path / name).parent.mkdir(parents=True)
        shutil.copy(cat_clip, tmp_path / name)
    footage.save(tmp_path / "in/tiny.mp4", [Frame(0, 0, footage.backdrop(0)[:17, :33].copy())])
    out = tmp_path / "in/out #1?"
    job = ["segment", tmp_path / "in", "--classes", "cat,[/bold] :dog: sign", "--out", out]
    assert "[/bold] :dog: sign" in ovseg(*job)
    document = read(out / "ytvis.json")
    names = [video["file_names"][0].split("/")[0] for video in document["videos"]]
    assert len(set(names)) == 3
    assert sorted(path.stem for path in (out / "overlays").iterdir()) == sorted(names)
    alone = read(labelled / "ytvis.json")["annotations"][0]["segmentations"]
    cats = [track for track in document["annotations"] if track["category_id"] == 1]
    assert [track["segmentations"] for track in cats] == [alone, alone]
    assert "3 already labelled" in ovseg(*job)


def test_finding_nothing_gives_valid_empty_output(ovseg, tmp_path):
    clip = footage.save(
        tmp_path / "grass.mp4", [Frame(n, n / 24, footage.backdrop(n)) for n in range(3)]
    )
    printed = ovseg("segment", clip, "--classes", "cat", "--out", tmp_path / "out", "--no-overlay")
    assert "Found nothing" in printed and not (tmp_path / "out/overlays").exists()
    ytvis, burst = (read(tmp_path / f"out/{name}.json") for name in ("ytvis", "burst"))
    dataset = load_with_trackeval(YouTubeVIS, ytvis, [], tmp_path / "y", "youtube_vis_val")
    assert hota(dataset, "grass", "cat")[1] == 0
    assert load_with_trackeval(BURST, burst, burst, tmp_path / "b").seq_lengths == {1: 3}


def test_earlier_results_are_replaced_only_with_overwrite(ovseg, labelled, cat_clip, tmp_path):
    out = shutil.copytree(labelled, tmp_path / "out")
    job = ["segment", cat_clip, "--out", out, "--classes"]
    assert "1 already labelled" in ovseg(*job, "bicycle,cat")
    before = contents(out)
    ovseg(*job, "bicycle,cat", "--keyframe-interval", 3, fails="changed: --keyframe-interval")
    assert contents(out) == before

    (out / "ytvis.json").write_text("edited by its owner")
    ovseg(*job, "bicycle,cat", fails="ytvis.json differs")
    assert (out / "ytvis.json").read_text() == "edited by its owner"
    ovseg(*job, "cat", "--overwrite", "--no-overlay")
    assert len(read(out / "ytvis.json")["categories"]) == 2
    assert not (out / "overlays/walk.mp4").exists()  # it showed the old labels


def test_an_input_is_never_overwritten(ovseg, labelled, tmp_path):
    out = shutil.copytree(labelled, tmp_path / "out")
    before = contents(out)
    job = ["segment", out / "overlays/walk.mp4", "--classes", "cat", "--out", out, "--overwrite"]
    ovseg(*job, fails="is an input")
    assert contents(out) == before


def test_two_runs_cannot_share_a_folder(ovseg, cat_clip, tmp_path):
    with claiming(tmp_path):
        ovseg("segment", cat_clip, "--classes", "cat", "--out", tmp_path, fails="another ovseg")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mp4", "--classes", "cat"], "missing.mp4 does not exist"),
        (["notes.txt", "--classes", "cat"], "notes.txt"),
        (["CLIP", "--classes", " , _"], "no classes"),
        (["CLIP", "--classes-file", "missing.txt"], "missing.txt: No such file"),
        (["CLIP", "--classes", "cat," + "very " * 12 + "long"], "very long' is too long"),
        (["CLIP", "--classes", "cat", "--out", "notes.txt/out"], "cannot write to the"),
        (["CLIP", "--classes", "cat", "--aggregator", "notes.txt"], "not an ONNX file"),
        (["CLIP", "--classes", "cat", "--interpolation", "linear", "--causal"], "later frames"),
        (["CLIP", "--classes", "cat", "--exclude", "Cat"], "both excluded and a prompt"),
        (["CLIP", "--classes", "cat", "--start", "5", "--end", "0:04"], "after --start"),
        (["CLIP", "--classes", "cat", "--format", "voc"], "no format 'voc'"),
        (["CLIP", "--example", "notes.txt"], "LABEL=IMAGE"),
        (["CLIP", "--example", "cat=notes.txt"], "notes.txt is not an image"),
    ],
)
@pytest.mark.usefixtures("models")
def test_bad_input_gets_one_clear_line(cat_clip, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("some notes\n" * 50)
    words = (cat_clip if word == "CLIP" else word for word in arguments)
    line = run_failing_command(monkeypatch, "segment", *words, "--device", "cpu")
    assert line.startswith("Error: ") and message in line
    assert not list(tmp_path.rglob("*.sqlite"))


def test_every_help_opens_with_examples_and_loads_no_heavy_library():
    script = """if True:
        import sys, typer
        from ovseg_cli.main import app

        command = typer.main.get_command(app)
        for words in [[], *([name] for name in command.commands)]:
            command.main([*words, "--help"], "ovseg", standalone_mode=False)
        print(*sys.modules, file=sys.stderr)
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    lines = [line.strip() for line in result.stdout.decode().splitlines() if line.strip()]
    openings = [following for line, following in pairwise(lines) if "Usage" in line]
    assert len(openings) >= 11 and all("Examples:" in line for line in openings)
    imported = set(result.stderr.decode().split())
    assert "typer" in imported and not imported & {"numpy", "onnxruntime", "av", "cv2", "torch"}
