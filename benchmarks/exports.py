"""Each format's speed, the polygons' size and IoU, and the size of a long clip's `ytvis.json`.

python benchmarks/exports.py OUT [OUT ...]

Each OUT is a labelled output directory, which is not changed. The long clip repeats their masks.
The formats are timed on the first.
"""

import logging
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

from ovseg_cli.api import Run, TrackSummary
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.formats.polygons import compute_polygon_iou, trace_edge_polygon
from ovseg_cli.store.format_names import FORMATS
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.track_store import ClipMetadata, TrackStore
from ovseg_cli.video.source import Source

LONG_FRAME_COUNT, LONG_TRACK_COUNT, LONG_TRACK_LENGTH = 40_000, 2_000, 60


def measure_seconds(function, *arguments, **keywords):
    """Return the processor time of all threads."""
    start = time.process_time()
    function(*arguments, **keywords)
    return time.process_time() - start


def report_polygons(frames):
    masks = [(mask, frame.size_wh) for frame in frames[::5] for mask in frame.masks]
    for tolerance in (None, 0, 1, 2, 4):
        polygons = [trace_edge_polygon(mask, size[1], tolerance) for mask, size in masks]
        ious = [compute_polygon_iou(p, *mask) for p, mask in zip(polygons, masks, strict=True)]
        median, high = np.percentile(list(map(len, polygons)), [50, 95])
        print(
            f"tolerance {tolerance}, {len(masks)} polygons: median {median:.0f} vertices, 95th "
            f"percentile {high:.0f}; IoU mean {np.mean(ious):.3f}, minimum {min(ious):.3f}"
        )


def report_formats(run, scratch):
    frame_count = sum(1 for clip in run.clip_names for _ in run.frames(clip))
    run.export(["csv"], to=scratch / "warm-up")
    for name in FORMATS:
        first = measure_seconds(run.export, [name], to=scratch / name)
        with run.editing(run.clip_names[0]) as editor:
            editor.relabel(run.tracks(run.clip_names[0])[0].id, name)
        refresh = measure_seconds(run.export, to=scratch / name)
        shutil.rmtree(scratch / name)
        rates = frame_count / first, frame_count / refresh
        print(f"{name}: {rates[0]:.0f} frames a core-second, and {rates[1]:.0f} after a correction")


def report_long_clip(frames, directory):
    """Use the masks of the frame size that has the most."""
    masks_by_size = defaultdict(list)
    for frame in frames:
        masks_by_size[frame.size_wh] += frame.masks
    size_wh, masks = max(masks_by_size.items(), key=lambda item: len(item[1]))
    (path := OutputDirectory(directory).store("long")).parent.mkdir(parents=True)
    source, mask_cycle = Source(directory / "long.mp4"), cycle(masks)
    metadata = ClipMetadata("long", str(source.path), 30, ["object"], {"video": "none"})
    with TrackStore.create(path, metadata, source) as store:
        for index in range(LONG_FRAME_COUNT):
            store.add_frame(index, index / 30, False, size_wh)
        starts = np.linspace(0, LONG_FRAME_COUNT - LONG_TRACK_LENGTH, LONG_TRACK_COUNT, dtype=int)
        for track_id, start in enumerate(starts.tolist(), 1):
            store.put_track(TrackSummary(track_id, "object", 0.9))
            for index in range(start, start + LONG_TRACK_LENGTH):
                store.put_mask(index, replace(next(mask_cycle), track_id=track_id))
        store.finish([], RejectionStats(), LONG_FRAME_COUNT)
    seconds = measure_seconds(Run(directory).export, ["ytvis"])
    text = (directory / "ytvis.json").read_bytes()
    mask_count = text.count(b'"counts"')
    print(
        f"long clip at {size_wh}, mean box width {np.mean([m.box[2] for m in masks]):.0f}: "
        f"{len(text) / 1e6:.0f} MB, of which {text.count(b'null') * 5 / 1e6:.0f} MB are nulls; "
        f"{mask_count} masks; {seconds:.1f} core-seconds"
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # about the variants that each correction outdates
    with tempfile.TemporaryDirectory() as scratch_name:
        scratch, runs = Path(scratch_name), [Run(path) for path in sys.argv[1:]]
        frames = [frame for run in runs for clip in run.clip_names for frame in run.frames(clip)]
        report_polygons(frames)
        report_long_clip(frames, scratch / "long")
        shutil.copytree(runs[0].out.path / "tracks", scratch / "out/tracks")
        report_formats(Run(scratch / "out"), scratch)
