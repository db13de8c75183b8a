"""IoU and time of the masker from true boxes: as published, as adapted, and with the light encoder.

    python benchmarks/masker_accuracy.py REFERENCE COCO_FOLDER

COCO_FOLDER holds `instances.json` and `images/`. Each side of a box is moved at random by about 3%.
"""

import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import reference
from pycocotools import mask as coco

from ovseg_cli.core.json_input import compressed_mask
from ovseg_cli.core.masks import SoftMask, mask_ious
from ovseg_cli.core.settings import PRESETS, Preset, Settings
from ovseg_cli.models.manifest import GRAPHS
from ovseg_cli.models.masker import Masker, Prompt
from ovseg_cli.models.prepare import build_model
from ovseg_cli.tracking.mask_selection import RankedMaskCandidates
from ovseg_cli.training.coco import read_coco
from ovseg_cli.video.image_reader import AS_STORED, read_image

EVERY, PHOTOS, LEAST_SHARE = 24, 100, 0.002


def reference_pictures(folder):
    truth = reference.read_truth(folder)
    for video in truth["videos"]:
        tracks = [track for track in truth["annotations"] if track["video_id"] == video["id"]]
        for frame in islice(reference.read_frames(folder, video), 0, None, EVERY):
            shapes = filter(None, (track["segmentations"][frame.index] for track in tracks))
            yield frame.image, [compressed_mask(s, *frame.image.shape[:2]) for s in shapes]


def coco_pictures(folder):
    for name, objects in islice(read_coco(folder / "instances.json").items(), PHOTOS):
        yield read_image(folder / "images" / name, AS_STORED), [shape for _, shape in objects]


def measure(maskers, pictures, sides):
    rng, ious, seconds, maps = np.random.default_rng(0), defaultdict(list), defaultdict(list), {}
    for image, shapes in pictures:
        for name in ("adapted", "light"):
            start = time.thread_time()
            maps[name] = maskers[name].encode(image, sides)
            seconds[name].append(time.thread_time() - start)
        maps["published"] = maps["adapted"]
        masks = (np.ascontiguousarray(coco.decode(shape)) > 0 for shape in shapes)
        for mask in (mask for mask in masks if mask.mean() > LEAST_SHARE):
            box = SoftMask.from_binary(mask).box()
            box = np.clip(box + rng.normal(0, 0.03 * np.tile(box[2:] - box[:2], 2)), 0, 1)
            for name, masker in maskers.items():
                outline = RankedMaskCandidates(
                    *masker.decode(maps[name], [Prompt(box)]), box
                ).select_best()
                drawn = outline.mask.draw(mask.shape[::-1]) > 0
                ious[name].append(mask_ious(drawn[None], mask[None])[0, 0])
    means = ", ".join(f"{name} {100 * np.mean(values):.1f}" for name, values in ious.items())
    times = ", ".join(f"{name} {1000 * np.median(own):.0f}" for name, own in seconds.items())
    return f"{len(ious['adapted'])} objects, {means}; the encoder's core-ms: {times}"


def main(scratch):
    arguments = reference.parser(__doc__)
    arguments.add_argument("coco", type=Path)
    options = arguments.parse_args()
    segmenter = reference.new_segmenter(options.reference, Settings())
    build_model(replace(GRAPHS["masker_decoder"], adapted=False), scratch / "decoder.onnx", "int8")
    sessions = (
        segmenter.models.open("masker_encoder"),
        segmenter.models.open_file(scratch / "decoder.onnx"),
    )
    maskers = {"published": Masker(*sessions), "adapted": segmenter.masker}
    maskers["light"] = reference.new_segmenter(
        options.reference, Settings(preset=Preset.FAST)
    ).masker
    for preset_config in PRESETS.values():
        sets = {"DAVIS": reference_pictures(options.reference), "COCO": coco_pictures(options.coco)}
        for name, pictures in sets.items():
            sides = preset_config.masker_sides
            print(sides, name, measure(maskers, pictures, sides), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
