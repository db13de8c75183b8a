"""Each format, read back by other people's readers."""

import configparser
import csv
import json
import runpy
import shutil
import sys
from pathlib import Path

import cv2
import datumaro
import footage
import numpy as np
import pytest
import stored
import supervision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco
from pycocotools.coco import COCO
from stored import CLASSES, LENGTH, shapes
from trackeval.datasets import DAVIS, KittiMOTS, MotChallenge2DBox, MOTSChallenge
from trackeval.metrics import HOTA

from ovseg_cli.api import ExportOptions, OvsegError, Run, TrackSummary
from ovseg_cli.core.mask_algebra import encode_frame_mask
from ovseg_cli.formats.polygons import compute_polygon_iou, trace_edge_polygon, trace_pixel_polygon
from ovseg_cli.store.format_names import FORMATS
from ovseg_cli.video.frames import Frame
from ovseg_cli.video.pyav_reader import PyAVReader

CLIP, (WIDTH, HEIGHT) = "a & b", stored.SIZE_WH
EXPECTED_MASKS = {
    (n, track): shapes(n) == track for n in range(LENGTH) for track in np.unique(shapes(n))[1:]
}
EXPECTED_BOXES = {
    key: list(cv2.boundingRect(mask.view(np.uint8))) for key, mask in EXPECTED_MASKS.items()
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Every format, with track 2 accepted."""
    run = Run(stored.make_folder(tmp_path_factory.mktemp("exports")))
    with run.editing(CLIP) as editor:
        editor.accept(2)
    run.export(FORMATS, ExportOptions(frames=True))
    return run.out.path


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    """A bicycle, a car and a person, whose class ids are not those of the MOT benchmarks."""
    root, classes = tmp_path_factory.mktemp("street"), ("bicycle", "car", "Person")
    tracks = {n: TrackSummary(n, label, 0.5) for n, label in enumerate(classes, 1)}
    video, id_maps = stored.save_grey_video(root / "greys.mp4"), map(shapes, range(LENGTH))
    stored.write_clip(root / "out", "0000", video, list(id_maps), tracks, classes)
    return Run(root / "out")


def assert_masks(actual, min_iou=1):
    assert actual.keys() == EXPECTED_MASKS.keys()
    assert (
        min(footage.iou(actual[key] > 0, mask) for key, mask in EXPECTED_MASKS.items()) >= min_iou
    )


def fill_polygon(points):
    return coco.decode(coco.frPyObjects([list(map(float, points))], HEIGHT, WIDTH))[..., 0]


def read_table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def open_in_trackeval(dataset_class, directory, **config):
    """Read an export in place, both as the ground truth and as a tracker's results."""
    return dataset_class(
        {
            "GT_FOLDER": str(directory),
            "TRACKERS_FOLDER": str(directory.parent),
            "TRACKERS_TO_EVAL": [directory.name],
            "TRACKER_SUB_FOLDER": "",
            "SKIP_SPLIT_FOL": True,
            **config,
        }
    )


def score_class(dataset, sequence, label):
    """Return the count of true masks or boxes that are scored, and the HOTA."""
    raw = dataset.get_raw_seq_data(dataset.tracker_list[0], sequence)
    data = dataset.get_preprocessed_seq_data(raw, label)
    return data["num_gt_dets"], HOTA().eval_sequence(data)["HOTA"].mean()


def test_datumaro_reads_cvat_tracks_that_end_properly(out):
    dataset, actual, ends = datumaro.Dataset.import_from(str(out / "cvat"), "cvat"), {}, []
    labels = dataset.categories()[datumaro.AnnotationType.label]
    assert [label.name for label in labels] == list(CLASSES)
    for item in dataset:
        frame = item.attributes["frame"]
        assert item.subset == CLIP and item.media.data.mean() == pytest.approx(30 * frame, abs=2)
        for shape in item.annotations:
            track = shape.attributes["track_id"]
            assert shape.label == track - 1 and shape.attributes["accepted"] == (track == 2)
            if shape.attributes["outside"]:
                ends.append((frame, track))
            else:
                actual[frame, track] = fill_polygon(shape.points)
                assert len(shape.points) <= 2 * 40
    assert ends == [(2, 3)]
    assert_masks(actual, 0.94)
    assert (out / "cvat/empty.xml").exists()


def test_pycocotools_and_datumaro_read_coco(out):
    reader, actual = COCO(out / "coco/annotations/instances_default.json"), {}
    for entry in reader.anns.values():
        frame, track = reader.imgs[entry["image_id"]]["frame_id"], entry["attributes"]["track_id"]
        assert reader.cats[entry["category_id"]]["name"] == CLASSES[track - 1]
        assert entry["bbox"] == EXPECTED_BOXES[frame, track]
        assert entry["attributes"]["accepted"] == (track == 2)
        actual[frame, track] = reader.annToMask(entry)
    assert_masks(actual)
    dataset = datumaro.Dataset.import_from(str(out / "coco"), "coco_instances")
    item = dataset.get(f"{CLIP}/00002", "default")
    assert len(dataset) == 2 * LENGTH and item.media.data.mean() == pytest.approx(60, abs=2)
    assert {shape.attributes["track_id"] for shape in item.annotations} == {1, 2}


def iter_yolo_detections(directory, **options):
    """Yield the frame index, track id, box and mask of each object."""
    for subset in ("train", "val"):
        paths = (directory / name for name in (f"images/{subset}", f"labels/{subset}", "data.yaml"))
        dataset = supervision.DetectionDataset.from_yolo(*map(str, paths), **options)
        assert dataset.classes == list(CLASSES)
        for path, image, detections in dataset:
            frame = int(path[-9:-4])
            assert image.mean() == pytest.approx(30 * frame, abs=2)
            for box, mask, _, class_index, *_ in detections:
                yield frame, class_index + 1, box, mask


def test_supervision_reads_yolo_segmentation(out):
    detections = iter_yolo_detections(out / "yolo", force_masks=True)
    assert_masks({(frame, track): mask for frame, track, _, mask in detections}, 0.97)


def test_supervision_reads_yolo_detection(out):
    actual = {
        (frame, track): np.round([*box[:2], *(box[2:] - box[:2])]).tolist()
        for frame, track, box, _ in iter_yolo_detections(out / "yolo-detect")
    }
    assert actual == EXPECTED_BOXES


def test_trackeval_reads_mots(out):
    reader, actual = open_in_trackeval(MOTSChallenge, out / "mots"), {}
    assert reader.seq_lengths == {CLIP: LENGTH, "empty": LENGTH}
    data = reader.get_raw_seq_data("mots", CLIP)
    for side in ("gt", "tracker"):
        for frame in range(LENGTH):
            columns = (data[f"{side}_{key}"][frame] for key in ("ids", "classes", "dets"))
            for object_id, class_id, shape in zip(*columns, strict=True):
                assert object_id == 1001 * class_id
                actual[frame, object_id % 1000] = coco.decode(shape)
        assert_masks(actual)
        actual.clear()
    assert not any(map(len, reader.get_raw_seq_data("mots", "empty")["gt_ids"]))
    assert cv2.imread(out / f"mots/{CLIP}/img1/000002.jpg").mean() == pytest.approx(30, abs=2)


def test_the_mot_scorers_score_people_and_cars_whatever_their_class_ids(street):
    street.export(["mots", "kitti-mots", "mot"], ExportOptions(classes=["person", "car"]))
    mots = open_in_trackeval(MOTSChallenge, street.out.export("mots"))
    assert score_class(mots, "0000", "pedestrian") == (4, 1)
    config = {"GT_LOC_FORMAT": "{gt_folder}/{seq}.txt", "SEQ_INFO": {"0000": LENGTH}}
    kitti = open_in_trackeval(KittiMOTS, street.out.export("kitti-mots"), **config)
    assert [score_class(kitti, "0000", name) for name in ("car", "pedestrian")] == [(6, 1), (4, 1)]
    kitti_ids = kitti.get_raw_seq_data("kitti-mots", "0000")["gt_ids"]
    assert [len(ids) for ids in kitti_ids] == [2, 2, 1, 1, 2, 2]
    street.export(["mot"], ExportOptions(classes="person"))
    mot = open_in_trackeval(MotChallenge2DBox, street.out.export("mot"))
    assert score_class(mot, "0000", "pedestrian") == (4, 1)


def test_a_mot_sequence_has_no_gaps_and_its_results_count_the_sources_frames(street):
    street.export(["mot"], ExportOptions(every=4, frames=True))
    directory = street.out.export("mot")
    dataset = datumaro.Dataset.import_from(str(directory / "0000"), "mot_seq")
    labels = dataset.categories()[datumaro.AnnotationType.label]
    for frame, item in zip((0, 4), dataset, strict=True):
        assert item.media.data.mean() == pytest.approx(30 * frame, abs=2)
        for track, box in enumerate(item.annotations, 1):
            assert (
                np.subtract(box.get_bbox(), [1, 1, 0, 0]).tolist() == EXPECTED_BOXES[frame, track]
            )
            assert labels[box.label].name == ("bicycle", "car", "Person")[track - 1]
    lines = (directory / "0000.txt").read_text().splitlines()
    assert {line.split(",")[0] for line in lines} == {"1", "5"}
    (info := configparser.ConfigParser()).read(directory / "0000/seqinfo.ini")
    assert info["Sequence"]["frameRate"] == "6"


@pytest.mark.parametrize("annotations", ["Annotations", "Annotations_unsupervised"])
def test_trackeval_reads_davis_in_the_official_layout(out, annotations):
    reader = open_in_trackeval(DAVIS, out / "davis" / annotations / "480p")
    assert reader.seq_lengths == {CLIP: LENGTH, "empty": LENGTH}
    data = reader.get_raw_seq_data("480p", CLIP)
    rows = (zip(data["gt_ids"][n], data["gt_dets"][n], strict=True) for n in range(LENGTH))
    assert_masks({(n, key): coco.decode(shape) for n, row in enumerate(rows) for key, shape in row})
    for name in (out / "davis/ImageSets/2017/val.txt").read_text().splitlines():
        assert len(list((out / "davis/JPEGImages/480p" / name).glob("*.jpg"))) == LENGTH


def test_davis_ids_have_no_gaps_and_respect_the_scorers_limits(tmp_path):
    tracks = {n: TrackSummary(n, "gap", n / 1000) for n in range(1, 301)}
    id_map, video = np.arange(1, 301).reshape(15, 20), stored.save_grey_video(tmp_path / "v.mp4", 2)
    stored.write_clip(tmp_path, "many", video, [id_map * (id_map > 290), id_map], tracks)
    with pytest.raises(OvsegError, match="300 tracks where the format holds 254"):
        Run(tmp_path).export(["davis"])
    notes = Run(tmp_path).export(["davis"], ExportOptions(min_score=0.2))[tmp_path / "davis"]
    assert any("only the best 20 of 101 tracks" in note for note in notes)
    rows = read_table(tmp_path / "davis/tracks.csv")
    for name, column, count in (("", "id", 101), ("_unsupervised", "unsupervised_id", 20)):
        paths = sorted(tmp_path.glob(f"davis/Annotations{name}/480p/many/*"))
        first, second = (np.array(Image.open(path)) for path in paths)
        assert np.unique(first).tolist() == list(range(11))
        assert np.unique(second).tolist() == list(range(count + 1))
        actual = {int(row["track"]): int(row[column]) for row in rows if row[column]}
        assert actual == {n: second[id_map == n][0] for n in range(301 - count, 301)}


def test_csv_has_a_row_for_each_mask_and_no_formula(out):
    rows = {(int(r["frame"]), int(r["track"])): r for r in read_table(out / "csv/tracks.csv")}
    expected_areas = {key: mask.sum() for key, mask in EXPECTED_MASKS.items()}
    assert {key: int(row["area"]) for key, row in rows.items()} == expected_areas
    assert (rows[3, 2]["class"], rows[3, 2]["seconds"]) == ("'=two: parts é", "0.125")
    assert (rows[3, 1]["accepted"], rows[3, 2]["accepted"]) == ("0", "1")


def test_the_json_files_name_frames_that_exist_and_keep_gaps(out):
    ytvis, burst = (json.loads((out / f"{name}.json").read_bytes()) for name in ("ytvis", "burst"))
    sequence = burst["sequences"][0]
    names = [f"ytvis/JPEGImages/{name}" for v in ytvis["videos"] for name in v["file_names"]]
    names += [f"burst/frames/train/ovseg/{CLIP}/{name}" for name in sequence["all_image_paths"]]
    assert len(names) == 3 * LENGTH and all((out / name).exists() for name in names)
    assert [bool(area) for area in ytvis["annotations"][2]["areas"]] == [1, 1, 0, 0, 1, 1]
    assert [track["accepted"] for track in ytvis["annotations"]] == [False, True, False]
    assert sequence["accepted_track_ids"] == [2]


def test_no_export_holds_an_absolute_path(out):
    files = {name: data for name, data in stored.read_files(out).items() if name[:7] != "tracks/"}
    assert [name for name, data in files.items() if bytes(out.parent) in data] == []
    assert len(files) > 100


@given(st.integers(0, 10_000), st.floats(1.5, 14), st.floats(-0.5, 1.5))
def test_polygons_of_ragged_blobs_keep_their_iou(seed, smoothness, level):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(60, 80)), (0, 0), smoothness)
    blob = np.zeros((HEIGHT, WIDTH), bool)
    blob[5:65, 240:] = noise >= min(noise.mean() + level * noise.std(), noise.max())
    mask = encode_frame_mask(1, np.s_[0:, 0:], blob, stored.SIZE_WH, 1)
    for tolerance, min_iou in ((0, 0.99), (None, 0.92), (1000, 0.6)):
        polygon = trace_edge_polygon(mask, HEIGHT, tolerance)
        actual_iou = footage.iou(fill_polygon(polygon.ravel()) > 0, blob)
        assert compute_polygon_iou(polygon, mask, stored.SIZE_WH) == pytest.approx(actual_iou)
        assert actual_iou >= min_iou
    polygon, bridge_length = trace_pixel_polygon(mask, HEIGHT)
    drawn = supervision.polygon_to_mask(polygon, stored.SIZE_WH) > 0
    assert footage.iou(drawn, blob) >= 0.97 or bridge_length > 0.01 * mask.area  # which is reported


def write_moving_squares(root, x_positions_by_track):
    """Write a clip of squares 10 pixels wide, in which track n is at y = 40n."""
    frame_count = len(x_positions_by_track[1])
    id_maps = np.zeros((frame_count, HEIGHT, WIDTH), np.uint8)
    for track, x_positions in x_positions_by_track.items():
        for id_map, x in zip(id_maps, x_positions, strict=True):
            id_map[40 * track : 40 * track + 10, x : x + 10] = track
    video = stored.save_grey_video(root / "greys.mp4", frame_count)
    stored.write_clip(root / "out", "squares", video, id_maps)
    return Run(root / "out")


def test_a_trail_shows_only_its_last_seconds(tmp_path):
    run = write_moving_squares(tmp_path, {1: [20, 80, 140, 200]})
    run.export(options=ExportOptions(trails=2.5 / 24))
    image = list(PyAVReader(run.out.overlay("squares")))[-1].image.astype(int)
    is_coloured = np.ptp(image[45], axis=1) > 30
    assert is_coloured[90:195].all() and not is_coloured[:80].any()


@pytest.mark.parametrize("size_wh", [(64, 48), (65, 49)])
def test_an_overlay_keeps_the_sources_colours(tmp_path, size_wh):
    image = np.full((*size_wh[::-1], 3), (20, 200, 60), np.uint8)
    video = footage.save(tmp_path / "green.mp4", [Frame(0, 0, image)])
    stored.write_clip(tmp_path, "green", video, [np.zeros(size_wh[::-1], np.uint8)])
    Run(tmp_path).export(overlays=True)
    [frame] = PyAVReader(tmp_path / "overlays/green.mp4")
    assert np.abs(frame.image.astype(int) - image).max() <= 5


def test_the_line_crossing_example_counts_each_direction(tmp_path, monkeypatch, capsys):
    rightward, jittering = [100, 120, 140, 170, 190, 210], [140, 140, 140, 160, 140, 140]
    run = write_moving_squares(tmp_path, {1: rightward, 2: jittering, 3: rightward[::-1]})
    monkeypatch.setattr(sys, "argv", ["example", str(run.out.path), "160,0,160,180"])
    runpy.run_path(Path(__file__).parents[1] / "examples/count_line_crossings.py")
    assert capsys.readouterr().out.splitlines() == [
        f"squares: {CLASSES[0]}: 1 in, 0 out",
        f"squares: {CLASSES[2]}: 0 in, 1 out",
    ]


def test_frames_are_refused_if_the_video_has_changed(tmp_path):
    run = Run(stored.make_folder(tmp_path))
    shutil.copy(stored.save_grey_video(tmp_path / "other/other.mp4", 2), tmp_path / "greys.mp4")
    with pytest.raises(OvsegError, match="has changed"):
        run.export(["yolo"])
    assert not (run.out.path / "yolo").exists()
