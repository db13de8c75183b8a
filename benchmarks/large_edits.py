"""Edits of many tracks, through the command line and Python. It needs a quiet machine.

    python benchmarks/large_edits.py [TRACK_COUNT...]

Each track has a mask on 20 frames, and 10 tracks are in view at a time.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from processes import run_ovseg

from ovseg_cli.core.mask_algebra import encode_frame_mask
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.core.results import FinishedFrame, TrackSummary
from ovseg_cli.pipeline.run import Run
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.track_store import ClipMetadata, TrackStore
from ovseg_cli.video.source import Source

SIZE_WH, TRACK_LENGTH, VISIBLE_COUNT = (640, 360), 20, 10
SINGLE_EDIT_COUNT = 100


def write_store(output_directory, track_count):
    path, pixels = OutputDirectory(output_directory).store("clip"), np.ones((50, 50), bool)
    path.parent.mkdir()
    regions = (np.s_[0:50, 60 * column : 60 * column + 50] for column in range(VISIBLE_COUNT))
    shapes = [encode_frame_mask(0, region, pixels, SIZE_WH, 0.9) for region in regions]
    metadata = ClipMetadata("clip", "clip.mp4", 24, ["car"], {"video": ""})
    with TrackStore.create(path, metadata, Source(path)) as store:
        for index in range(frame_count := track_count // VISIBLE_COUNT * TRACK_LENGTH):
            first_id = index // TRACK_LENGTH * VISIBLE_COUNT + 1
            masks = [replace(mask, track_id=n) for n, mask in enumerate(shapes, first_id)]
            tracks = [TrackSummary(mask.track_id, "car", 0.9) for mask in masks]
            store.add([FinishedFrame(index, index / 24, SIZE_WH, False, masks, tracks, ())])
        store.finish([], RejectionStats(), frame_count)


def measure_edits(output_directory, track_count):
    ids, seconds = range(1, track_count + 1), {}
    commands = [("drop", *ids), ("undo",), ("accept", "--all"), ("merge", *ids[::VISIBLE_COUNT])]
    for command, *arguments in commands:
        seconds[f"tracks {command}"] = run_ovseg(
            "tracks", command, output_directory, *arguments
        ).seconds
    with Run(output_directory).editing() as editor:
        editor.undo()
        start = time.perf_counter()
        editor.drop(*ids)
        seconds["Editor.drop"] = time.perf_counter() - start
        editor.undo()
        start = time.perf_counter()
        for track in ids[:SINGLE_EDIT_COUNT]:
            editor.drop(track)
        seconds[f"{SINGLE_EDIT_COUNT} calls of Editor.drop"] = time.perf_counter() - start
    return seconds


def main():
    for track_count in map(int, sys.argv[1:] or (1000, 4000)):
        with tempfile.TemporaryDirectory() as scratch:
            write_store(Path(scratch), track_count)
            for name, seconds in measure_edits(Path(scratch), track_count).items():
                print(f"{track_count:,} tracks, {name}: {seconds:.2f} s", flush=True)


if __name__ == "__main__":
    main()
