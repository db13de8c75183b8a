import shutil
import subprocess
import sys

import cv2
import footage
import numpy as np
import pytest
import stored
from stored import index_masks, shapes
from typer.testing import CliRunner

from ovseg_cli.api import OvsegError, Run, TrackSummary
from ovseg_cli.commands import tracks
from ovseg_cli.video.frames import Frame

CLIP = "a & b"
BEFORE = np.array([shapes(n) for n in range(stored.LENGTH)])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return stored.make_folder(tmp_path_factory.mktemp("edits"))


@pytest.fixture
def run_tracks(original, tmp_path):
    """Run `ovseg tracks` in this process, on a copy in `tmp_path / "out"`."""
    output_directory = shutil.copytree(original, tmp_path / "out")
    return lambda command, *arguments: invoke(command, output_directory, *arguments, "--clip", CLIP)


def invoke(*arguments):
    result = CliRunner().invoke(tracks.app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def test_each_command_changes_the_masks_as_it_reports(run_tracks, tmp_path):
    run, expected = Run(tmp_path / "out"), BEFORE.copy()
    assert "now track 4" in run_tracks("split", 1, "--frame", 4)
    expected[4:][expected[4:] == 1] = 4
    run_tracks("merge", 2, 3)
    expected[expected == 3] = 2
    run_tracks("drop", 1)
    assert "frames 0 to 1 from track 2" in run_tracks("trim", 2, "--frames", "-1")
    expected[:2] = 0
    assert "a new class" in run_tracks("relabel", 4, "hoop")
    assert (index_masks(run, CLIP) == expected * (expected != 1)).all()
    assert "hoop" in run_tracks("list")
    assert "Undone" in run_tracks("undo") and "hoop" not in run_tracks("list")
    assert "(undone) Track 4 is now hoop" in run_tracks("history")
    run_tracks("redo")
    run_tracks("accept", "--all")
    run_tracks("unaccept", 2)
    assert run.tracks(CLIP) == [stored.TRACKS[2], TrackSummary(4, "hoop", 0.6, accepted=True)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["drop", 2, 9], "has no track 9"),
        (["drop", 10**30], "has no track 1000"),
        (["split", 1, "--frame", 0], "one side empty"),
        (["accept"], "either track ids or --all"),
        (["accept", 1, "--all"], "either track ids or --all"),
        (["trim", 3, "--frames", "2-3"], "no mask in that range"),
        (["trim", 3, "--frames", "3-2"], "ends before it starts"),
        (["trim", 3, "--frames", "2..3"], "not a range"),
        (["redo"], "nothing to redo"),
        (["promote", 1], "no candidate 1"),
        (["add", "cat", "--frame", 6, "--point", "5,5"], "0 to 5"),
        (["add", "cat", "--frame", 1, "--point", "900,5"], "outside the 320×180"),
        (["add", "cat", "--frame", 1, "--box", "9,9,-4,4"], "must be positive"),
        (["add", "cat", "--frame", 1, "--not-point", "5,5"], "give a box"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(run_tracks, tmp_path, arguments, message):
    with pytest.raises(OvsegError, match=message):
        run_tracks(*arguments)
    with Run(tmp_path / "out").editing(CLIP) as editor:
        assert editor.get_history() == []


def test_a_painted_mask_is_saved_exactly_and_without_models(original, tmp_path):
    run, painted = Run(shutil.copytree(original, tmp_path / "out")), np.zeros_like(BEFORE[0])
    painted[20:120, 60:140] = 255
    with run.editing(CLIP, models=tmp_path / "absent") as editor:
        [covered] = editor.preview(None, 2, mask=painted).covered
        assert covered.track == 1 and covered.fraction == pytest.approx(0.5, abs=0.02)
        assert editor.add("cat", 2, mask=painted, frames=(2, 2)).changes.keys() == {1, 4}
        assert ((index_masks(run, CLIP)[2] == 4) == (painted > 0)).all()
        with pytest.raises(OvsegError, match=r"the frame has \(180, 320\)"):
            editor.fix(4, 2, mask=painted.T)
    assert not (tmp_path / "absent").exists()


def test_an_edit_loads_no_heavy_library(original, tmp_path):
    out = shutil.copytree(original, tmp_path / "out")
    command = [sys.executable, "-X", "importtime", "-m", "ovseg_cli", "tracks", "drop", out, "1"]
    result = subprocess.run([*command, "--clip", CLIP], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "sqlite3" in imported and not imported & {"numpy", "rich"}


def test_a_box_fixes_a_track_and_points_add_one_both_ways(models, cat_clip, tmp_path):
    truth = np.array(footage.cat_walk(range(150, 230, 8))[1])
    halves = (truth & (np.arange(footage.HEIGHT) < 140)[:, None]).astype(int)
    stored.write_clip(tmp_path, "walk", cat_clip, halves, {1: TrackSummary(1, "cat", 0.3)}, ["cat"])
    run = Run(tmp_path)

    def compute_worst_iou(track):
        return min(map(footage.iou, index_masks(run) == track, truth, strict=True))

    assert "frames 0 to 9" in invoke("fix", tmp_path, 1, "--frame", 5, "--box", "76,68,228,152")
    assert compute_worst_iou(1) > 0.9
    prompt = {"points": [(190, 190), (110, 130), (260, 120)], "negative_points": [(400, 50)]}
    with run.editing() as editor:
        with pytest.raises(OvsegError, match="--take-from 1"):
            editor.add("Cat", 5, **prompt)
        editor.add("Cat", 5, **prompt, take_from=[1])
        assert run.tracks()[-1] == TrackSummary(2, "cat", 1) and compute_worst_iou(2) > 0.9
        editor.drop(2)
    assert compute_worst_iou(1) > 0.9


def test_a_negative_point_removes_one_of_two_objects_from_a_mask(models, tmp_path):
    image = np.full((180, 320, 3), 200, np.uint8)
    cv2.circle(image, (120, 90), 60, (200, 30, 30), -1)
    cv2.rectangle(image, (170, 60), (240, 120), (30, 30, 200), -1)
    clip = footage.save(tmp_path / "shapes.mp4", [Frame(n, n / 24, image) for n in range(2)])
    both = (image[..., 1] == 30).astype(int)
    stored.write_clip(tmp_path, "shapes", clip, [both, both])
    with Run(tmp_path).editing() as editor:
        editor.fix(1, 0, negative_points=[(210, 90)], frames=(0, 0))
        with pytest.raises(OvsegError, match="no negative point lies on the mask"):
            editor.fix(1, 0, negative_points=[(210, 90)])
    trimmed, untouched = index_masks(Run(tmp_path)) == 1
    assert footage.iou(trimmed, (both > 0) & (image[..., 0] == 200)) > 0.95
    assert (untouched == both).all()
