import subprocess
import sys

import footage
import numpy as np
import pytest
import stored
from conftest import ROOT

from ovseg_cli.api import OvsegError, Run


def plain(frames):
    return [(f.index, f.seconds, f.classes, [m.runs.tolist() for m in f.masks]) for f in frames]


def test_a_file_gives_what_the_command_stored(new_segmenter, cat_clip, labelled):
    ours = list(new_segmenter(["bicycle", "cat"]).segment(str(cat_clip)))
    assert ours[0].masks and plain(ours) == plain(Run(labelled).frames())


def test_results_come_lazily(new_segmenter):
    def endless():
        while True:
            yield footage.backdrop(0)

    assert next(new_segmenter(preset="fast").segment(endless())).index == 0


def test_fed_frames_answer_at_once_and_convert_to_supervision(new_segmenter):
    stream, (frames, truth) = new_segmenter(["cup", "cat"]).stream(), footage.cat_walk([200, 208])
    found = [stream.feed(frame.image).to_supervision() for frame in frames][-1]
    assert (found.class_id.tolist(), found.tracker_id.tolist()) == ([1], [1])
    assert footage.iou(found.mask[0], truth[1]) > 0.9
    assert found.xyxy[0] == pytest.approx([95, 69, 322, 220], abs=4)
    for wrong in (frames[0].image / 255, frames[0].image[..., 0], frames[0].image[:100]):
        with pytest.raises(OvsegError, match="frame 2 is"):
            stream.feed(wrong)
    assert not len(new_segmenter().stream().feed(np.zeros((9, 9, 3), np.uint8)).to_supervision())


def example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_examples_run(models, cat_clip, tmp_path):
    counts = example(
        "count_objects.py", ROOT / "examples/cat-and-coffee.mp4", "cat,cup"
    ).splitlines()
    assert len(counts) == 3 and "'cat': 1" in counts[0] and "'cup': 1" in counts[2]
    assert (
        example("annotate_with_supervision.py", cat_clip, "cat", tmp_path / "a.png") == "['cat']\n"
    )
    out = stored.make_folder(tmp_path)
    assert "Dropped track 3" in example("prune_and_export.py", out)
    assert (out / "cvat/a & b.xml").read_text(encoding="utf-8").count("<track ") == 2
    assert (tmp_path / "a.png").exists()
