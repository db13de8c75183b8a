"""Scene HOTA, nouns found, reference AP and frames a second, from one command.

    python benchmarks/accuracy.py DATA SCORERS [--preset NAME] [--cache DIR] [--sets scenes nouns]

DATA holds `scenes/`, `reference/` and `train/`; SCORERS holds `score.py` and `score_boxes.py`.
Each core labels one clip at a time. Frames a second are frames per core-second times the cores,
without start-up; a cached result is charged the time that it first took.
"""

import argparse
import json
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import reference
from training_data import read_clips

from ovseg_cli.core.cores import usable_cores
from ovseg_cli.core.settings import PRESETS, Preset, Propagation, Settings
from ovseg_cli.detection.queries import Wanted
from ovseg_cli.evaluation.network_cache import CachedSession
from ovseg_cli.models.device import choose_device
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.job import Job
from ovseg_cli.pipeline.plan import Plan
from ovseg_cli.pipeline.pools import LocalPool
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.store.listing import Classes
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.video.frames import Selection
from ovseg_cli.video.source import Source

ABSENT_CLASSES = ("giraffe", "microwave", "airplane", "pizza")
NOUN_SECONDS = 1.5
INTERVAL_SCALES = (1, 0.9, 1.1)  # each gives another placement of keyframes
DEFAULT_PRESETS = dict(PRESETS)
cached_sessions = []


@dataclass(frozen=True)
class ClipJob:
    group: str
    video: Path
    classes: tuple[str, ...]
    interval_scale: float = 1
    end: float | None = None


@dataclass(frozen=True)
class CachingModelFolder(ModelFolder):
    cache_directory: Path | None = None

    def open(self, name):
        session = super().open(name)
        if self.cache_directory and (name == "detector" or name.endswith("encoder")):
            session = CachedSession(session, self.cache_directory / self.model_path(name).stem)
            cached_sessions.append(session)
        return session


@cache
def load_segmenter(preset, device_name, cache_directory):
    cv2.setNumThreads(1)
    device = replace(choose_device(device_name), threads=1)
    models = CachingModelFolder(device, cache_directory=cache_directory)
    return Segmenter("object", Settings(preset=preset), models=models)


def read_core_seconds():
    return time.process_time() + sum(session.saved_seconds for session in cached_sessions)


def label_clip(options, job):
    """Returns the clip's YouTube-VIS document, its keyframe count and its core-seconds."""
    config, scale = DEFAULT_PRESETS[options.preset], options.interval_scale * job.interval_scale
    PRESETS[options.preset] = replace(
        config,
        shortest_interval=config.shortest_interval * scale,
        longest_interval=config.longest_interval * scale,
    )
    segmenter = load_segmenter(options.preset, options.device, options.cache)
    segmenter = segmenter.asking(
        Wanted.gather(job.classes), Settings(preset=options.preset, propagation=options.propagation)
    )
    segmenter.load()
    output = OutputDirectory(options.out / job.group / job.video.stem)
    plan = Plan([Source(job.video)], Classes.numbered(job.classes), Selection(end=job.end))
    start = read_core_seconds()
    [row] = (
        Job(plan, output, ["ytvis"], overlays=False)
        .run(LocalPool(segmenter, 1), lambda *_: nullcontext(lambda _: None))
        .rows
    )
    if row.error:
        raise RuntimeError(row.error)
    seconds = read_core_seconds() - start
    return json.loads(output.export("ytvis").read_bytes()), row.keyframes, seconds


def merge_documents(documents):
    numbered = list(enumerate(documents))
    return {
        "categories": documents[0]["categories"],
        "videos": [document["videos"][0] | {"id": index} for index, document in numbered],
        "annotations": [a | {"video_id": index} for index, d in numbered for a in d["annotations"]],
    }


def list_jobs(options, set_name):
    data = options.data
    if set_name == "nouns":
        return [
            ClipJob(
                set_name,
                data / "train/videos" / name,
                (*clip["nouns"], *ABSENT_CLASSES),
                end=NOUN_SECONDS,
            )
            for name, clip in read_clips(data / "train").items()
        ]
    videos = sorted((data / set_name / "videos").iterdir(), key=lambda path: -path.stat().st_size)
    if set_name == "scenes":
        return [ClipJob(set_name, video, ("person", "car")) for video in videos]
    classes = tuple((data / "reference/classes.txt").read_text(encoding="utf-8").split())
    return [
        ClipJob(f"reference-{scale}", video, classes, scale)
        for scale in INTERVAL_SCALES[: options.placements]
        for video in videos
    ]


def score_nouns(_, jobs, documents):
    found_count = absent_count = 0
    for job, document in zip(jobs, documents, strict=True):
        labels = [job.classes[track["category_id"] - 1] for track in document["annotations"]]
        found_count += len(set(labels).difference(ABSENT_CLASSES))
        absent_count += sum(label in ABSENT_CLASSES for label in labels)
    total = sum(len(job.classes) - len(ABSENT_CLASSES) for job in jobs)
    return {"nouns_found": found_count, "nouns": total, "absent_class_tracks": absent_count}


def score_scenes(options, _, documents):
    score = reference.load_scorer(options.scorers / "score_boxes.py")
    rows = score(reference.read_truth(options.data / "scenes"), merge_documents(documents))
    return rows.pop("all") | {"HOTA_by_clip": {name: row["HOTA"] for name, row in rows.items()}}


def score_reference(options, jobs, documents):
    score = reference.load_scorer(options.scorers / "score.py")
    truth, clip_count = reference.read_truth(options.data / "reference"), len(jobs)
    clip_count //= options.placements
    rows = [
        score(truth, merge_documents(documents[first : first + clip_count]))
        for first in range(0, len(jobs), clip_count)
    ]
    means = {key: round(float(np.mean([row[key] for row in rows])), 1) for key in rows[0]}
    return means | {"AP_by_placement": [row["AP"] for row in rows]}


SCORERS = {"scenes": score_scenes, "nouns": score_nouns, "reference": score_reference}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scorers", type=Path)
    parser.add_argument("--preset", type=Preset, default=Preset.BALANCED)
    parser.add_argument("--propagation", type=Propagation, default=Propagation.AGGREGATOR)
    parser.add_argument("--interval-scale", type=float, default=1, help="of the preset's keyframes")
    parser.add_argument("--placements", type=int, choices=[1, 2, 3], default=3, help="for AP")
    parser.add_argument("--sets", nargs="+", choices=SCORERS, default=list(SCORERS))
    parser.add_argument("--cache", type=Path, help="of the slow networks' outputs, on the CPU")
    parser.add_argument("--out", type=Path, help="a new directory in which to keep the labels")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=usable_cores())
    options = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(options.workers, get_context("spawn")) as pool,
    ):
        options.out = options.out or Path(scratch)
        jobs = {name: list_jobs(options, name) for name in options.sets}
        results = {name: pool.map(partial(label_clip, options), jobs[name]) for name in jobs}
        for name in jobs:
            documents, keyframe_counts, seconds = zip(*results[name], strict=True)
            frame_count = sum(document["videos"][0]["length"] for document in documents)
            cost = {
                "keyframes": sum(keyframe_counts),
                "frames_a_second": round(frame_count / sum(seconds) * options.workers, 1),
            }
            scores = SCORERS[name](options, jobs[name], documents)
            print(json.dumps({"set": name} | scores | cost), flush=True)


if __name__ == "__main__":
    main()
