"""Output folders with chosen masks, for what runs no model."""

import json
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import cv2
import footage
import numpy as np
import pytest
from tracklets import make_tracklet

from ovseg_cli.core.mask_algebra import encode_frame_mask
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.core.results import FinishedFrame, TrackSummary
from ovseg_cli.core.settings import Settings
from ovseg_cli.main import main
from ovseg_cli.pipeline.inputs import find_sources
from ovseg_cli.pipeline.job import Job
from ovseg_cli.pipeline.plan import Plan
from ovseg_cli.pipeline.pools import LocalPool
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.store.format_names import DEFAULT_FORMATS
from ovseg_cli.store.listing import Classes
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.track_store import ClipMetadata, TrackStore
from ovseg_cli.tracking.state import TrackerState
from ovseg_cli.tracking.summary import TrackletFrame
from ovseg_cli.video.frames import Frame
from ovseg_cli.video.source import Source

SIZE_WH, LENGTH = (320, 180), 6
CLASSES = ('<ring> & "co"', "=two: parts é", "gap", "absent")
TRACKS = {n: TrackSummary(n, CLASSES[n - 1], score) for n, score in ((1, 0.6), (2, 0.4), (3, 0.1))}


def shapes(index):
    """An index mask with a ring, an object in two parts, and one that is away on frames 2 and 3."""
    canvas = np.zeros(SIZE_WH[::-1], np.uint8)
    cv2.circle(canvas, (60 + index, 60), 36, 1, 22)
    cv2.ellipse(canvas, (170, 50 + index), (26, 40), 20, 0, 360, 2, -1)
    canvas[100:180, 150:190] = 2
    if index not in (2, 3):
        cv2.fillPoly(canvas, [np.array([[250, 20], [319, 60 + index], [240, 150]])], 3)
    return canvas


def write_clip(out, name, source, index_masks, tracks=TRACKS, classes=CLASSES):
    path, source = OutputDirectory(out).store(name), Source(source)
    path.parent.mkdir(parents=True, exist_ok=True)
    facts = ClipMetadata(name, str(source.path), 24, list(classes), {"video": source.digest()})
    with TrackStore.create(path, facts, source) as store:
        for index, canvas in enumerate(index_masks):
            ids, size_wh = np.unique(canvas[canvas > 0]).tolist(), canvas.shape[::-1]
            masks = [encode_frame_mask(n, np.s_[0:, 0:], canvas == n, size_wh, 0.9) for n in ids]
            shown = [tracks[n] for n in ids]
            store.add([FinishedFrame(index, index / 24, size_wh, False, masks, shown, classes)])
        store.finish([], RejectionStats(), len(index_masks))


def save_grey_video(path, frame_count=LENGTH):
    """Frame n is grey at the level 30n."""
    greys = (np.full((*SIZE_WH[::-1], 3), 30 * n, np.uint8) for n in range(frame_count))
    return footage.save(path, [Frame(n, n / 24, grey) for n, grey in enumerate(greys)])


def make_folder(root):
    """A clip of those shapes and an empty one."""
    video = save_grey_video(root / "greys.mp4")
    write_clip(root / "out", "a & b", video, [shapes(n) for n in range(LENGTH)])
    write_clip(root / "out", "empty", video, [0 * shapes(n) for n in range(LENGTH)])
    return root / "out"


def index_masks(run, clip=None):
    ids = (([t.id for t in frame.tracks], frame.to_arrays()) for frame in run.frames(clip))
    return np.array([np.tensordot(numbers, arrays, 1) for numbers, arrays in ids], int)


class FakeSegmenter(Segmenter):
    """Has the real fingerprint but loads no model: every frame gets one box of the last class."""

    def check(self):
        pass

    def new_engine(self):
        def step(frame):
            size_wh = frame.image.shape[1::-1]
            mask = encode_frame_mask(1, np.s_[0:8, 0:8], np.ones((8, 8), bool), size_wh, 0.9)
            facts = frame.index, frame.seconds, size_wh, True
            return [TrackletFrame(*facts, [mask], [tracklet], {1: np.inf})]

        tracklet = make_tracklet(1, (0, 0.5), (1, 0.5), label=self.wanted.labels[-1])
        return super().new_engine(SimpleNamespace(state=TrackerState(), step=step, flush=list))


def make_fake_segmenter(classes="bicycle,cat", aggregator=None, **settings):
    return FakeSegmenter(classes, Settings(**settings), device="cpu", aggregator=aggregator)


def run_job(paths, output_directory, segmenter=None, *, overwrite=False, overlays=False):
    """Run `segment` in this process, and return its report."""
    segmenter = segmenter or make_fake_segmenter()
    plan = Plan(find_sources(paths), Classes.numbered(segmenter.wanted.labels))
    job = Job(
        plan, OutputDirectory(output_directory, overwrite), DEFAULT_FORMATS, overlays=overlays
    )
    return job.run(LocalPool(segmenter, 1), lambda *_: nullcontext(lambda _: None))


def run_failing_command(monkeypatch, *arguments):
    """Return the command's one-line error."""
    monkeypatch.setattr(sys, "argv", ["ovseg", *map(str, arguments)])
    with pytest.raises(SystemExit) as raised:
        main()
    [line] = raised.value.code.splitlines()
    return line


def get_states(report):
    return {row.clip: row.state for row in report.rows}


def read_files(directory):
    """Return the bytes of each file under `directory`, by its relative path."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def read_video_names(output_directory):
    videos = json.loads((output_directory / "ytvis.json").read_bytes())["videos"]
    return [video["file_names"][0].split("/")[0] for video in videos]
