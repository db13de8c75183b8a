import json
import shutil

import cv2
import footage
import pytest
from skimage import data

from ovseg_cli.detection.queries import Wanted, WantedClass
from ovseg_cli.detection.taxonomy import NounTaxonomy, load_background_vocabulary
from ovseg_cli.video.image_reader import read_image


def labels_found(segmenter, frames=None):
    results = list(segmenter.segment(frames or footage.cat_walk([240, 245, 250, 255])[0]))
    return [track.label for track in results[-1].tracks]


@pytest.mark.parametrize("name", ["animal", "kitten", "brown cat"])
def test_a_parent_kind_or_description_finds_a_cat(new_segmenter, name):
    assert labels_found(new_segmenter([name])) == [name]


def test_a_lookalike_gives_no_track_and_the_statistics_say_why(new_segmenter):
    engine = new_segmenter(["dog", "rabbit", "lion"]).new_engine()
    assert not any(r.masks for r in engine.run(footage.cat_walk([240, 245, 250, 255])[0]))
    best = max(engine.tracker.state.stats.closest.values(), key=lambda match: match.score)
    assert best.rival == "cat"


def test_one_object_gets_one_class_the_more_exact(new_segmenter):
    assert labels_found(new_segmenter(["animal", "cat"])) == ["cat"]


def test_exclude_rejects_what_a_wider_class_would_take(new_segmenter):
    assert labels_found(new_segmenter(Wanted.gather(["animal"], ["cat"]))) == []
    assert labels_found(new_segmenter(Wanted.gather(["animal"], ["dog"]))) == ["animal"]


def test_a_label_has_its_own_prompts_and_threshold(new_segmenter):
    for threshold, expected in ((0.1, ["pet #1"]), (0.999, [])):
        wanted = Wanted.gather([WantedClass("pet #1", ("parrot", "cat"), (), threshold)])
        assert labels_found(new_segmenter(wanted, threshold=0.9)) == expected


@pytest.mark.parametrize(
    ("phrase", "kin", "stranger"),
    [
        ("terriers", "dog", "cat"),
        ("vehicle", "bus", "horse"),
        ("man riding a horse", "person", "horse"),
    ],
)
def test_kinship_comes_from_the_phrases_subject(phrase, kin, stranger):
    related = dict(
        zip(load_background_vocabulary(), NounTaxonomy().of(phrase).related, strict=True)
    )
    assert related[kin] and not related[stranger]


def test_an_example_finds_a_thing_with_no_name(ovseg, cat_clip, tmp_path):
    picture = tmp_path / "shelf é.png"
    cv2.imencode(".png", cv2.hconcat([data.coffee()[:300], data.chelsea()])[..., ::-1])[1].tofile(
        picture
    )
    examples = [
        "--example",
        f"X17={picture}@640,0,360,300",
        "--example",
        f"Y2={picture}@160,10,260,280",
    ]
    printed = ovseg("segment", cat_clip, *examples, "--out", tmp_path, "--no-overlay")
    [track] = json.loads((tmp_path / "ytvis.json").read_bytes())["annotations"]
    assert track["category_id"] == 1 and track["bboxes"][0] == pytest.approx(
        [36, 68, 228, 152], abs=8
    )
    assert "How close it came" in printed


def test_caps_drop_what_they_say_and_the_summary_tells(ovseg, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    frames, _ = footage.cat_walk([130, 135])
    for frame in frames:
        footage.paste(frame.image, data.chelsea()[:, ::-1], 390, (90, 60))
    clip = footage.save(tmp_path / "two.mp4", frames)
    job = ["segment", clip, "--classes", "cat", "--out", tmp_path, "--no-overlay", "--overwrite"]
    for cap, message in (
        (["--max-objects", 1], "--max-objects 1 dropped objects"),
        (["--min-area", 22000], "--min-area 22000 dropped 2 masks"),
    ):
        assert message in ovseg(*job, "--reset", *cap)
        [track] = json.loads((tmp_path / "ytvis.json").read_bytes())["annotations"]
    assert min(track["areas"]) > 22000
    assert "under the threshold" in ovseg(*job, "--reset", "--threshold", 0.999)


def test_preview_draws_sampled_frames_and_says_what_to_try(ovseg, cat_clip, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    sheet = tmp_path / "sheet.png"
    printed = ovseg(
        "preview", cat_clip, "--classes", "cat,dog,Fahrrad", "--frames", 2, "--out", sheet
    )
    assert ["cat", "2"] in [line.split() for line in printed.splitlines()]
    rows = {line.split()[0]: line for line in printed.splitlines() if line.strip()}
    assert "English" in rows["Fahrrad"] and "--example" in rows["dog"]
    picture = read_image(sheet)
    assert picture.shape == (390, 1292, 3)
    red, _, blue = picture[170:230, 170:250].mean((0, 1))
    assert blue > red + 20  # the ginger cat, tinted cyan


def test_a_new_threshold_runs_no_model_and_keeps_corrections(
    ovseg, labelled, cat_clip, tmp_path, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "200")
    out = shutil.copytree(labelled, tmp_path / "out")
    job = [
        "segment",
        cat_clip,
        "--classes",
        "bicycle,cat",
        "--out",
        out,
        "--models",
        tmp_path / "none",
    ]
    original = (out / "ytvis.json").read_bytes()
    printed = ovseg(*job, "--threshold", 0.999)
    assert (
        "--threshold 0.9" in printed
        and not json.loads((out / "ytvis.json").read_bytes())["annotations"]
    )
    assert (out / "overlays/walk.mp4").read_bytes() != (labelled / "overlays/walk.mp4").read_bytes()
    ovseg(*job, "--no-overlay", "--reset")
    assert (out / "ytvis.json").read_bytes() == original
    ovseg("tracks", "accept", out, 1)
    ovseg(*job, "--no-overlay", "--threshold", 0.999)
    accepted = original.replace(b'"accepted":false', b'"accepted":true')
    assert (out / "ytvis.json").read_bytes() == accepted and not (tmp_path / "none").exists()
