import json

import cv2
import footage
import numpy as np
import pytest
import stored
from pycocotools import mask as coco

from ovseg_cli.api import ExportOptions, OvsegError, Run
from ovseg_cli.evaluation.scoring import evaluate
from ovseg_cli.formats import ytvis
from ovseg_cli.pipeline.matching import plan_to_match

CAT, ACORN, PERSON = 229, 1, 805  # in BURST's table


def encoded(mask):
    shape = coco.encode(np.asfortranarray(mask, np.uint8))
    return shape | {"counts": shape["counts"].decode()}


def bar(width):
    """`width` columns of a 100×10 frame, so that IoUs are plain fractions."""
    return encoded(np.tile(np.arange(100) < width, (10, 1)))


def ytvis_truth():
    video = {"id": 7, "width": 100, "height": 10, "file_names": ["v/0.jpg", "v/5.jpg"]}
    categories = [
        {"id": n, "name": name, "partition": n} for n, name in enumerate(["Cat", "koala", "yak"], 1)
    ]
    tracks = [
        {"id": n - 1, "video_id": 7, "category_id": n, "segmentations": [bar(50)] * 2}
        for n in (1, 2)
    ]
    return {"videos": [video], "categories": categories, "annotations": tracks}


def result(category, width, **changes):
    return {
        "video_id": 7,
        "category_id": category,
        "score": 0.9,
        "segmentations": [bar(width)] * 2,
    } | changes


def burst(widths, **changes):
    masks = {str(n): {"rle": bar(width)["counts"]} for n, width in enumerate(widths, 1)}
    sequence = {
        "id": 3,
        "dataset": "set",
        "seq_name": "v",
        "width": 100,
        "height": 10,
        "annotated_image_paths": ["frame0.jpg", "frame5.jpg"],
        "segmentations": [masks, masks],
        "track_category_ids": {"1": CAT, "2": ACORN},
        "neg_category_ids": [],
        "not_exhaustive_category_ids": [],
    }
    categories = [
        {"id": CAT, "name": "cat"},
        {"id": ACORN, "name": "acorn"},
        {"id": PERSON, "name": "baby"},
    ]
    return {"split": "val", "categories": categories, "sequences": [sequence | changes]}


def write(path, document):
    path.write_text(json.dumps(document))
    return path


@pytest.fixture
def score(tmp_path):
    return lambda *documents: evaluate(
        *map(write, (tmp_path / "gt.json", tmp_path / "p.json"), documents, strict=True)
    )


def test_lvvis_scores_worked_out_by_hand(score):
    # IoU 31/50 = 0.62 passes 3 of AP's 10 thresholds and 12 of HOTA's 19.
    scores = score(ytvis_truth(), [result(1, 50), result(2, 31)])
    assert set(scores["classes"]["Cat"].values()) == {100}
    novel = {"AP": 30, "AP50": 100, "AP75": 0, "HOTA": 63.16, "DetA": 63.16, "AssA": 63.16}
    assert scores["groups"] == {"base": scores["classes"]["Cat"], "novel": novel}
    assert scores["overall"]["AP"] == 65 and "yak" not in scores["classes"]


def test_an_id_switch_halves_association(score):
    halves = [result(1, 50, segmentations=masks) for masks in ([bar(50), None], [None, bar(50)])]
    cat = score(ytvis_truth(), halves)["classes"]["Cat"]
    assert (cat["DetA"], cat["AssA"]) == (100, 50)


def test_no_predictions_score_zero(score):
    assert set(score(ytvis_truth(), [])["overall"].values()) == {0}


def test_burst_splits_common_from_uncommon(score):
    groups = score(burst([50, 50]), burst([50, 31]))["groups"]
    assert (groups["common"]["AP"], groups["common"]["HOTA"]) == (100, 100)
    assert (groups["uncommon"]["AP"], groups["uncommon"]["HOTA"]) == (30, 63.16)


SMALL = encoded(np.ones((5, 100)))


@pytest.mark.parametrize(
    ("truth", "predictions", "message"),
    [
        (ytvis_truth(), [result(1, 50, video_id=8)], "video id 8"),
        (ytvis_truth(), [result(9, 50)], "category id 9"),
        (
            ytvis_truth(),
            [result(1, 50, segmentations=[bar(50)])],
            "2 frames in the ground truth, not 1",
        ),
        (ytvis_truth(), [result(1, 50, segmentations=[SMALL] * 2)], "not 100×5"),
        (
            ytvis_truth(),
            ytvis_truth() | {"categories": [{"id": 1, "name": "dog"}]},
            "'dog' is not in",
        ),
        (ytvis_truth(), burst([50]), "one is not"),
        (ytvis_truth() | {"annotations": None}, [], "no track"),
        ({"images": []}, [], "lacks 'videos'"),
        (burst([50]), burst([50], seq_name="w"), "set/w is not in"),
        (
            burst([50]),
            burst([50], annotated_image_paths=["0.jpg", "5.jpg"]),
            "lack frame frame0.jpg",
        ),
        (
            burst([50]),
            burst([50], segmentations=[{"1": {"rle": SMALL["counts"]}}] * 2),
            "not 100×10",
        ),
        (
            burst([50]),
            burst([50]) | {"categories": [{"id": ACORN, "name": "cat"}]},
            "another class",
        ),
        (
            *[
                burst([50, 9])
                | {"categories": [{"id": ACORN, "name": "dog"}, {"id": CAT, "name": "cat"}]}
            ]
            * 2,
            "as BURST does",
        ),
    ],
)
def test_a_mismatch_is_an_error_not_a_zero(score, truth, predictions, message):
    with pytest.raises(OvsegError, match=message):
        score(truth, predictions)


def test_a_long_clip_is_consecutive_videos_that_score_as_the_whole(tmp_path, monkeypatch):
    video = stored.save_grey_video(tmp_path / "long.mp4")
    id_maps = [stored.shapes(index) for index in range(stored.LENGTH)]
    for name in ("long", "long.part0001"):  # the second has the name of a part of the first
        stored.write_clip(tmp_path / "out", name, video, id_maps[: 6 if name == "long" else 3])
    run, parts_path = Run(tmp_path / "out"), tmp_path / "out/ytvis.json"
    [whole_path] = run.export(["ytvis"], to=tmp_path / "whole")
    monkeypatch.setattr(ytvis, "MAX_WHOLE_CLIP_FRAMES", 3)
    monkeypatch.setattr(ytvis, "PART_FRAMES", 2)
    run.export(["ytvis"], ExportOptions(frames=True))
    whole, parts = (json.loads(path.read_bytes()) for path in (whole_path, parts_path))
    assert [(v["clip"], v["first_frame"], v["length"]) for v in parts["videos"]] == [
        *(("long", first_frame, 2) for first_frame in (0, 2, 4)),
        ("long.part0001", 0, 3),
    ]
    names = [name for entry in parts["videos"] for name in entry["file_names"]]
    assert sorted(names) == sorted(stored.read_files(tmp_path / "out/ytvis/JPEGImages"))
    joined = ytvis.join_video_parts(parts)
    assert joined["videos"] == whole["videos"]
    for actual, expected in zip(joined["annotations"], whole["annotations"], strict=True):
        assert actual | {"id": 0} == expected | {"id": 0}
    results_path = write(tmp_path / "results.json", whole["annotations"])
    for paths in (
        (parts_path, parts_path),
        (whole_path, parts_path),
        (parts_path, whole_path),
        (parts_path, results_path),
    ):
        assert set(evaluate(*paths)["overall"].values()) == {100}
    parts["annotations"][0]["track_id"] = 99  # an id switch between two parts
    assert evaluate(whole_path, write(tmp_path / "switch.json", parts))["overall"]["AssA"] < 100
    run.export(["ytvis"], ExportOptions(clips="long"))
    assert len(plan_to_match([video], parts_path).listings["long"].frames) == stored.LENGTH


def walk_truth():
    masks = [encoded(mask) for mask in footage.cat_walk(range(150, 230, 8))[1]]
    names = [f"walk/img_{5 * n:03d}.jpg" for n in range(10)]
    return {
        "videos": [
            {"id": 40, "width": footage.WIDTH, "height": footage.HEIGHT, "file_names": names}
        ],
        "categories": [{"id": 3, "name": "fire_engine"}, {"id": 9, "name": "cat"}],
        "annotations": [{"id": 1, "video_id": 40, "category_id": 9, "segmentations": masks}],
    }


def test_matching_a_ytvis_file_from_a_video(ovseg, cat_clip, labelled, tmp_path):
    truth, out = write(tmp_path / "gt.json", walk_truth()), tmp_path / "out"
    ovseg("segment", cat_clip, "--match", truth, "--out", out, "--no-overlay")
    [track] = json.loads((out / "ytvis-results.json").read_bytes())
    assert (track["video_id"], track["category_id"]) == (40, 9)
    assert coco.decode(track["segmentations"]).shape == (footage.HEIGHT, footage.WIDTH, 10)
    ours = json.loads((out / "ytvis.json").read_bytes())
    assert ours["videos"][0]["file_names"] == walk_truth()["videos"][0]["file_names"]
    scores = json.loads(ovseg("eval", truth, out / "ytvis-results.json", "--json"))
    assert scores["overall"]["AP"] >= 80
    assert evaluate(truth, out / "ytvis.json") == scores
    assert "(all classes)" in ovseg("eval", truth, out / "ytvis.json")


def test_matching_a_burst_file_from_folders_of_frames(ovseg, tmp_path):
    frames, masks = footage.cat_walk(range(150, 200, 8))
    (folder := tmp_path / "frames/val/set/v").mkdir(parents=True)
    for frame in frames:
        cv2.imwrite(str(folder / f"frame{frame.index}.jpg"), frame.image[..., ::-1])
    document = burst(
        [],
        width=footage.WIDTH,
        height=footage.HEIGHT,
        all_image_paths=[f"frame{frame.index}.jpg" for frame in frames],
        segmentations=[{"1": {"rle": encoded(masks[n])["counts"]}} for n in (0, 5)],
    )
    truth, out = write(tmp_path / "gt.json", document), tmp_path / "out"
    assert "person" in ovseg("segment", tmp_path / "frames", "--match", truth, "--out", out)
    assert evaluate(truth, out / "burst.json")["groups"]["common"]["AP"] >= 80


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"width": 640}, "is 512×288, but"),
        ({"file_names": ["walk/0.jpg"]}, "has 10 frames, but"),
        ({"file_names": ["run/0.jpg"]}, "is not one of the videos"),
    ],
)
def test_matching_refuses_other_footage(ovseg, cat_clip, tmp_path, changes, message):
    document = walk_truth()
    document["videos"][0] |= changes
    truth = write(tmp_path / "gt.json", document)
    ovseg("segment", cat_clip, "--match", truth, "--out", tmp_path / "out", fails=message)
