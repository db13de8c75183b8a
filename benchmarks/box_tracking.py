"""Mean box IoU of `tracks add --reach 1000`, from each object's first true box.

    python benchmarks/box_tracking.py DATA [--aggregator FILE] [--cache DIR] [--clips NAME...]

DATA holds `targets/` and `scenes/`. Each object is added to an empty store. A frame that has a true
box but no mask scores 0. Scores are means over each object's frames, and then over objects.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import reference
from accuracy import CachingModelFolder

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.geometry import box_ious
from ovseg_cli.models.device import Device
from ovseg_cli.pipeline.interactive import InteractiveSegmenter, UserPrompt
from ovseg_cli.store.edits import StoreEditor
from ovseg_cli.store.footage import Footage
from ovseg_cli.store.track_store import ClipMetadata, TrackStore
from ovseg_cli.video.source import Source

REACH = 1000
CLIPS = {"targets": None, "scenes": ["tud-campus"]}  # None is all


def add_model_arguments(parser):
    parser.add_argument("--aggregator", type=Path)
    parser.add_argument("--cache", type=Path, help="of the mask predictor's encodings")
    parser.add_argument("--clips", nargs="+", help="only these")


def load_segmenter(options):
    """On one core."""
    cv2.setNumThreads(1)
    models = CachingModelFolder(Device(cuda=False, threads=1), cache_directory=options.cache)
    return InteractiveSegmenter(models, options.aggregator)


def create_empty_store(path, source, video):
    fingerprint = {"video": source.digest()}
    metadata = ClipMetadata(video["name"], str(source.path), video["fps"], ["object"], fingerprint)
    store = TrackStore.create(path, metadata, source)
    for index, (seconds, _) in enumerate(source.open().pictures()):
        store.add_frame(index, seconds, False, (video["width"], video["height"]))
    store.commit()
    return store


def compute_box_iou(*boxes_xywh):
    first, second = (np.array([[x, y, x + w, y + h]]) for x, y, w, h in boxes_xywh)
    return float(box_ious(first, second)[0, 0])


def track_object(segmenter, editor, footage, true_boxes):
    """Return the mean IoU, and the number of masks on frames without a true box."""
    expected = {index: box for index, box in enumerate(true_boxes) if box}
    first = min(expected)
    try:
        prompt = UserPrompt(expected[first])
        [track] = segmenter.apply(editor, footage, "object", first, prompt, reach=REACH).new_tracks
    except OvsegError:  # the mask predictor found nothing in the box
        return 0.0, 0
    masks = dict(editor.store.masks_of(track, editor.store.indices))
    editor.undo()
    total = sum(compute_box_iou(masks[n].box, expected[n]) for n in masks.keys() & expected)
    return total / len(expected), len(masks.keys() - expected)


def measure_clip(segmenter, directory, video, annotations):
    source = Source(directory / "videos" / f"{video['name']}.mp4")
    with (
        tempfile.TemporaryDirectory() as scratch,
        create_empty_store(Path(scratch, "clip.sqlite"), source, video) as store,
    ):
        editor, footage = StoreEditor(store), Footage(source, source.stamp())
        tracks = (track for track in annotations if track["video_id"] == video["id"])
        return [track_object(segmenter, editor, footage, track["bboxes"]) for track in tracks]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    add_model_arguments(parser)
    options = parser.parse_args()
    segmenter = load_segmenter(options)
    for set_name, clip_names in CLIPS.items():
        truth, set_ious = reference.read_truth(directory := options.data / set_name), []
        for video in truth["videos"]:
            if video["name"] not in (options.clips or clip_names or [video["name"]]):
                continue
            start = time.process_time()
            rows = measure_clip(segmenter, directory, video, truth["annotations"])
            set_ious += (ious := [iou for iou, _ in rows])
            print(
                f"{video['name']}: {' '.join(f'{iou:.2f}' for iou in ious)}; "
                f"{sum(count for _, count in rows)} masks without a true box; "
                f"{time.process_time() - start:.0f} core-seconds",
                flush=True,
            )
        if set_ious:
            print(f"{set_name}: mean box IoU {np.mean(set_ious):.3f}", flush=True)


if __name__ == "__main__":
    main()
