"""The reference set: `videos/`, `classes.txt` and a YouTube-VIS `gt.json`, with its own scorer."""

import argparse
import importlib.util
import json
from contextlib import contextmanager
from pathlib import Path

import cv2

from ovseg_cli.core import rle
from ovseg_cli.models.device import Device
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.video.pyav_reader import PyAVReader


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("reference", type=Path, help="the reference set's folder")
    return arguments


def read_truth(folder):
    return json.loads((folder / "gt.json").read_bytes())


def read_frames(folder, video):
    cv2.setNumThreads(1)
    return PyAVReader(folder / "videos" / f"{video['name']}.mp4")


def new_segmenter(folder, settings, names=None):
    """On one core."""
    names = names or (folder / "classes.txt").read_text(encoding="utf-8").split()
    return Segmenter(names, settings, models=ModelFolder(Device(cuda=False, threads=1)))


def label(segmenter, folder, video):
    """A clip's tracks in the scorer's form, and its number of keyframes."""
    class_ids = {entry["name"]: entry["id"] for entry in read_truth(folder)["categories"]}
    tracks, keyframes = {}, 0
    for frame in segmenter.segment(read_frames(folder, video)):
        keyframes += frame.is_keyframe
        for mask, summary in zip(frame.masks, frame.tracks, strict=True):
            blank = {"video_id": video["id"], "segmentations": [None] * video["length"]}
            track = tracks.setdefault(summary.id, blank)
            track |= {"category_id": class_ids[summary.label], "score": summary.score}
            counts = rle.compress(mask.runs, frame.size_wh)
            track["segmentations"][frame.index] = {"size": frame.size_wh[::-1], "counts": counts}
    return list(tracks.values()), keyframes


def load_scorer(path):
    """The `score(truth, predicted)` function of the script that defines reference AP."""
    specification = importlib.util.spec_from_file_location("scorer", path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module.score


@contextmanager
def plotting(path, across, up):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 4.2), layout="constrained")
    yield axes
    axes.set(xlabel=across, ylabel=up)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    figure.savefig(path, dpi=110)
