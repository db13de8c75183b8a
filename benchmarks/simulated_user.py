"""IoU against the number of fixes, for a simulated user who draws the true box on the worst frame.

    python benchmarks/simulated_user.py DATA SCORERS LABELS... [--cache DIR] [--clips NAME...]

DATA holds `reference/` and `scenes/`, and SCORERS holds `score.py`. LABELS hold those clips' track
stores at any depth, as `accuracy.py --out` writes them; they are not changed.
In each round the user fixes every true object once, or adds it if no track matches it. No track is
dropped, merged or relabelled. IoU is YouTube-VIS's: summed intersections over summed unions.
"""

import argparse
import json
import shutil
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np
import reference
from box_tracking import add_model_arguments, load_segmenter
from pycocotools import mask as coco
from scipy.optimize import linear_sum_assignment

from ovseg_cli.core import rle
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.json_input import compressed_mask
from ovseg_cli.core.mask_algebra import (
    compute_mask_iou,
    count_shared_pixels,
    decode_soft_mask,
    encode_array,
)
from ovseg_cli.pipeline.interactive import UserPrompt
from ovseg_cli.store.edits import StoreEditor
from ovseg_cli.store.footage import Footage
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.tracking.mask_selection import remove_small_regions
from ovseg_cli.video.source import Source

ROUND_COUNT = 3
MIN_MATCH_IOU = 0.1
MIN_SAVED_IOU = 0.5
TOLERANCE = 0.01  # of IoU
TAKE_FROM_FRACTION = 0.5  # of the true mask: if another track covers more, the user names it


@dataclass(frozen=True)
class Fix:
    set_name: str
    clip: str
    object_index: int
    round_index: int
    frame: int
    iou_before: float
    iou_after: float
    frame_iou_before: float
    frame_iou_after: float
    neighbour_loss: float  # the largest
    seconds: float


def read_true_masks(annotation, video):
    shapes = enumerate(annotation["segmentations"])
    size = video["height"], video["width"]
    masks = {n: encode_array(coco.decode(compressed_mask(s, *size)) > 0) for n, s in shapes if s}
    return {index: mask for index, mask in masks.items() if mask}


def read_track_masks(store, track):
    return dict(store.masks_of(track, store.indices)) if track else {}


def count_pixels(expected, actual):
    """Return the intersection and the union on each frame that has either mask."""
    counts = {}
    for index in expected.keys() | actual.keys():
        masks = [each[index] for each in (expected, actual) if index in each]
        shared = count_shared_pixels(*masks) if len(masks) == 2 else 0
        counts[index] = shared, sum(mask.area for mask in masks) - shared
    return counts


def compute_track_iou(expected, actual):
    shared, union = np.sum(list(count_pixels(expected, actual).values()), axis=0)
    return float(shared / union)


def match_tracks(store, labels, objects):
    """Return the id of each object's track of the same class, or None."""
    tracks = list(store.tracks().values())
    ious = np.zeros((len(objects), len(tracks)))
    for column, track in enumerate(tracks):
        masks = read_track_masks(store, track.id)
        for row in (row for row, label in enumerate(labels) if label == track.label):
            ious[row, column] = compute_track_iou(objects[row], masks)
    pairs = zip(*linear_sum_assignment(ious, maximize=True), strict=True)
    matched = {row: tracks[column].id for row, column in pairs if ious[row, column] > MIN_MATCH_IOU}
    return [matched.get(row) for row in range(len(objects))]


def find_worst_frame(expected, actual, excluded_frames):
    """The frame with the most wrong pixels, which is where an error is the most visible."""
    counts = count_pixels(expected, actual)
    candidates = sorted(expected.keys() - excluded_frames)
    return max(candidates, key=lambda index: counts[index][1] - counts[index][0], default=None)


def compute_true_box(mask, size_wh):
    """Without specks: some true masks have a stray pixel far from the object."""
    soft_mask = decode_soft_mask(mask, size_wh)
    left, top, width, height = cv2.boundingRect(
        np.uint8(remove_small_regions(soft_mask.logits) > 0)
    )
    return mask.box[0] + left - 1, mask.box[1] + top - 1, width, height


class SimulatedUser:
    def __init__(self, segmenter, store, source, labels, objects, checks_preview):
        self.checks_preview = checks_preview
        self.segmenter, self.store, self.labels, self.objects = segmenter, store, labels, objects
        self.editor, self.footage = StoreEditor(store), Footage(source, source.stamp())
        self.tracks = match_tracks(store, labels, objects)
        self.fixed_frames = [set() for _ in objects]

    def read_masks(self, index):
        return read_track_masks(self.store, self.tracks[index])

    def compute_ious(self):
        masks = map(self.read_masks, range(len(self.objects)))
        return np.array(list(map(compute_track_iou, self.objects, masks, strict=True)))

    def fix_object(self, index):
        """Return the fields of `Fix` from `frame` on, or None if every frame has been fixed."""
        expected = self.objects[index]
        frame = find_worst_frame(expected, self.read_masks(index), self.fixed_frames[index])
        if frame is None:
            return None
        self.fixed_frames[index].add(frame)

        def compute_frame_iou():
            shared, union = count_pixels(expected, self.read_masks(index))[frame]
            return shared / union

        before, frame_iou, start = self.compute_ious(), compute_frame_iou(), time.process_time()
        self.draw_box(index, frame)
        seconds, after = time.process_time() - start, self.compute_ious()
        loss = np.delete(before - after, index).max(initial=0)
        return frame, before[index], after[index], frame_iou, compute_frame_iou(), loss, seconds

    def draw_box(self, index, frame):
        true_mask = self.objects[index][frame]
        track, prompt = (
            self.tracks[index],
            UserPrompt(compute_true_box(true_mask, self.store.size_wh)),
        )
        track = track if track in self.store.tracks() else None  # a fix may have covered it all
        stored = {mask.track_id: mask for mask in self.store.masks_in(frame)}
        take_from = [
            other
            for other, mask in stored.items()
            if count_shared_pixels(mask, true_mask) > TAKE_FROM_FRACTION * true_mask.area
        ]
        try:
            preview = self.segmenter.preview(
                self.store, self.footage, track, frame, prompt, take_from
            )
            stored_iou = compute_mask_iou(stored[track], true_mask) if track in stored else 0
            if self.checks_preview and compute_mask_iou(preview.mask, true_mask) < max(
                stored_iou, MIN_SAVED_IOU
            ):
                return
            target, drawn = track or self.labels[index], {frame: preview.mask}
            result = self.segmenter.save_masks(
                self.editor, self.footage, target, drawn, take_from=take_from
            )
        except OvsegError:  # no mask was found, or it is hidden; the fix counts as a failure
            return
        self.tracks[index] = result.tracks[0]


def export_tracks(store, video, category_ids):
    height, width = video["height"], video["width"]
    for track in store.tracks().values():
        shapes = [None] * video["length"]
        for index, mask in read_track_masks(store, track.id).items():
            shapes[index] = {
                "size": [height, width],
                "counts": rle.compress(mask.runs, (width, height)),
            }
        identity = {"video_id": video["id"], "category_id": category_ids[track.label]}
        yield identity | {"score": track.score, "segmentations": shapes}


def iter_users(options, segmenter, set_name, truth):
    """Yield each clip that has true masks, with a user of a copy of its store."""
    names = {category["id"]: category["name"] for category in truth["categories"]}
    stores = {path.stem: path for root in options.labels for path in root.rglob("tracks/*.sqlite")}
    for video in truth["videos"]:
        annotations = [a for a in truth["annotations"] if a["video_id"] == video["id"]]
        annotations = [a for a in annotations if any(a.get("segmentations", ()))]
        if not annotations or video["name"] not in (options.clips or [video["name"]]):
            continue
        source = Source(options.data / set_name / "videos" / f"{video['name']}.mp4")
        labels = [names[annotation["category_id"]] for annotation in annotations]
        objects = [read_true_masks(annotation, video) for annotation in annotations]
        with (
            tempfile.TemporaryDirectory() as scratch,
            TrackStore(Path(shutil.copy(stores[video["name"]], scratch))) as store,
        ):
            yield (
                video,
                SimulatedUser(segmenter, store, source, labels, objects, options.check_preview),
            )


def measure_set(options, segmenter, set_name):
    truth = reference.read_truth(options.data / set_name)
    category_ids = {category["name"]: category["id"] for category in truth["categories"]}
    fixes, ious, predictions = [], *([[] for _ in range(options.rounds + 1)] for _ in range(2))
    for video, user in iter_users(options, segmenter, set_name, truth):
        for round_index in range(options.rounds + 1):
            for index in range(len(user.objects) if round_index else 0):
                if values := user.fix_object(index):
                    fixes.append(Fix(set_name, video["name"], index, round_index, *values))
                    if options.verbose:
                        print(json.dumps(asdict(fixes[-1])), flush=True)
            ious[round_index] += user.compute_ious().tolist()
            predictions[round_index] += export_tracks(user.store, video, category_ids)
    if not fixes:
        return
    gains = np.array([fix.iou_after - fix.iou_before for fix in fixes])
    losses = np.array([fix.neighbour_loss for fix in fixes])
    summary = {
        "set": set_name,
        "objects": len(ious[0]),
        "fixes": len(fixes),
        "mean_iou_by_fixes": np.mean(ious, axis=1).round(3).tolist(),
        "unchanged": int((gains == 0).sum()),
        "improved": int((gains > 0).sum()),
        "improved_by_tolerance": int((gains > TOLERANCE).sum()),
        "worsened_by_tolerance": int((gains < -TOLERANCE).sum()),
        "largest_own_loss": round(-gains.min(initial=0), 3),
        "drawn_frame_improved": sum(fix.frame_iou_after > fix.frame_iou_before for fix in fixes),
        "neighbour_losses_over_tolerance": int((losses > TOLERANCE).sum()),
        "largest_neighbour_loss": round(losses.max(), 3),
        "median_core_seconds": round(np.median([fix.seconds for fix in fixes]), 1),
    }
    if set_name == "reference" and not options.clips:
        score = reference.load_scorer(options.scorers / "score.py")
        documents = (truth | {"annotations": tracks} for tracks in predictions)
        summary["AP_by_fixes"] = [score(truth, document)["AP"] for document in documents]
    print(json.dumps(summary), flush=True)


def make_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scorers", type=Path)
    parser.add_argument("labels", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=ROUND_COUNT)
    parser.add_argument(
        "--check-preview",
        action="store_true",
        help="save no mask that is worse than the stored one, or under 0.5 IoU",
    )
    parser.add_argument("--verbose", action="store_true", help="print each fix")
    add_model_arguments(parser)
    return parser


def main():
    options = make_parser().parse_args()
    segmenter = load_segmenter(options)
    for set_name in ("reference", "scenes"):
        measure_set(options, segmenter, set_name)


if __name__ == "__main__":
    main()
