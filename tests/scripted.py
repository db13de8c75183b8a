"""The real commands in this process, with a scripted scene in place of the models."""

import json
from functools import cache
from types import SimpleNamespace

import numpy as np
import typer
from stored import SIZE_WH, save_grey_video
from tracklets import make_tracklet

from ovseg_cli.api import Run, Segmenter
from ovseg_cli.core.mask_algebra import encode_frame_mask
from ovseg_cli.main import app
from ovseg_cli.tracking.state import TrackerState
from ovseg_cli.tracking.summary import TrackletFrame

LIKELY, MODERATE, UNLIKELY = 3.0, 0.7, -1.5  # logits: over 0.8, from 0.3 to 0.8, and under 0.3
# Class, logit and box. The first dog overlaps the first cat, which contains the collar.
SCENE = [
    ("cat", LIKELY, (20, 20, 60, 60)),
    ("cat", MODERATE, (200, 20, 40, 40)),
    ("cat", UNLIKELY, (60, 60, 60, 60)),
    ("dog", LIKELY, (70, 20, 60, 30)),
    ("dog", UNLIKELY, (200, 120, 40, 40)),
    ("bird", LIKELY, (270, 100, 20, 20)),
    ("collar", LIKELY, (30, 30, 20, 8)),
]
COMMAND = typer.main.get_command(app)


def make_box_mask(track_id, left, top, width, height):
    region = np.s_[top : top + height, left : left + width]
    return encode_frame_mask(track_id, region, np.ones((height, width), bool), SIZE_WH, 0.9)


@cache
def make_scene_tracklet(index):
    label, logit, _ = SCENE[index]
    return make_tracklet(index + 1, (0, 0.5), (1, 0.5), label=label, logit=logit)


def install_scripted_models(monkeypatch):
    """Objects move right by a pixel a frame, and are 2 pixels taller with the preset `best`.

    Return a list that gets the classes and the preset of each clip that is labelled.
    """
    runs, new_engine = [], Segmenter.new_engine

    def make_engine(segmenter):
        labels, preset = segmenter.wanted.labels, segmenter.settings.preset
        runs.append((labels, preset))
        indices = [index for index, (label, *_) in enumerate(SCENE) if label in labels]

        def step(frame):
            offset = np.array([frame.index, 0, 0, 2 * (preset == "best")])
            masks = [make_box_mask(n + 1, *(SCENE[n][2] + offset).tolist()) for n in indices]
            tracklets = list(map(make_scene_tracklet, indices))
            facts = frame.index, frame.seconds, SIZE_WH, True
            return [TrackletFrame(*facts, masks, tracklets, {n + 1: np.inf for n in indices})]

        return new_engine(segmenter, SimpleNamespace(state=TrackerState(), step=step, flush=list))

    monkeypatch.setattr(Segmenter, "check", lambda _: None)
    monkeypatch.setattr(Segmenter, "new_engine", make_engine)
    return runs


def run_command(*arguments):
    COMMAND.main(list(map(str, arguments)), "ovseg", standalone_mode=False)


def run_segment(*arguments, out="out"):
    fixed = "--out", out, "--no-overlay", "--workers", 1, "--device", "cpu"
    run_command("segment", *fixed, *arguments)


def save_clips(directory, names="ab"):
    """Each has one frame more than the one before, so that their contents differ."""
    return [save_grey_video(directory / f"{name}.mp4", 4 + n) for n, name in enumerate(names)]


def read_tracks(clip, out="out"):
    """Return each track's class, score, acceptance and masks, by id."""
    with Run(out).store(clip) as store:
        return {
            track.id: (
                *(track.label, track.score, track.accepted),
                {frame: mask.runs.tobytes() for frame, mask in store.masks_of(track.id, range(1))},
            )
            for track in store.tracks().values()
        }


def read_labels(clip, out="out"):
    return {track.id: track.label for track in Run(out).tracks(clip)}


def read_exported_ids(out="out"):
    """Return the class ids and the clip ids of `ytvis.json`, by name."""
    document = json.loads((Run(out).out.path / "ytvis.json").read_bytes())
    return (
        {category["name"]: category["id"] for category in document["categories"]},
        {video["file_names"][0].split("/")[0]: video["id"] for video in document["videos"]},
    )
