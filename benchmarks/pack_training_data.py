"""Pack the public training set that the shipped weights come from.

    python benchmarks/pack_training_data.py DATA PACK [--permissive] [--small]

DATA holds `instances.json`, `images/`, `videos.json` and `videos/`. Clips are labelled on their
first frame only: run `python -m ovseg_cli.training.teacher PACK` next.
"""

import argparse
import json
from pathlib import Path

from training_data import permissive_names, read_clips

from ovseg_cli.models.device import choose_device
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.training.coco import read_coco
from ovseg_cli.training.packing import FULL_SIDE, SMALL_SIDE, Packer

EXTRA_NOUNS = ("person", "car", "chair", "bag", "bottle", "sign", "plant", "tool", "ball", "box")


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("data", type=Path)
    arguments.add_argument("pack", type=Path)
    arguments.add_argument("--permissive", action="store_true")
    arguments.add_argument("--small", action="store_true")
    options = arguments.parse_args()
    clips, permitted = read_clips(options.data), permissive_names(options.data)

    side = SMALL_SIDE if options.small else FULL_SIDE
    packer = Packer(ModelFolder(choose_device()), options.pack, side)
    for name, clip in clips.items():
        if name in permitted or not options.permissive:
            nouns = [*clip["nouns"], *(n for n in EXTRA_NOUNS if n not in clip["nouns"])]
            packer.add_clip(options.data / "videos" / name, nouns, first_frame_only=True)
    for name, objects in read_coco(options.data / "instances.json").items():
        if name in permitted or not options.permissive:
            packer.add_still(options.data / "images" / name, objects)
    (options.pack / "permissive.json").write_text(json.dumps(sorted(permitted)), encoding="ascii")
    packer.finish()


if __name__ == "__main__":
    main()
