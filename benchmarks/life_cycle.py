"""Ids through returns, crossings and cuts, and frames missed after an entrance.

    python benchmarks/life_cycle.py COCO_FOLDER

The folder holds `instances.json` and `images/`, from which the cut-outs and backdrops come.
"""

import argparse
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import stories
from processes import create_pool
from pycocotools import mask as coco
from skimage import data

from ovseg_cli.core.settings import Preset, Settings
from ovseg_cli.detection.queries import Wanted
from ovseg_cli.models.device import Device
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.training.coco import read_coco
from ovseg_cli.video.image_reader import AS_STORED, read_image

MOVERS = (
    "airplane bear bird bus car cat cow dog elephant giraffe horse motorcycle person sheep zebra"
)
CLEAR_SCORE = 0.27
OPENING, ENDING = np.s_[:10], np.s_[-8:]


@cache
def wardrobe(folder):
    """Whole, large, unbroken objects by class, for the classes that have two; and all photos."""
    photos, actors = read_coco(folder / "instances.json"), defaultdict(list)
    for name, objects in photos.items():
        for label, shape in objects:
            (left, top, width, height), size = coco.toBbox(shape).astype(int), shape["size"]
            margin = min(left, top, size[1] - left - width, size[0] - top - height)
            if label in MOVERS.split() and coco.area(shape) > 6000 and margin > 3:
                region = np.s_[top : top + height, left : left + width]
                mask = np.ascontiguousarray(coco.decode(shape)[region])
                if cv2.connectedComponents(mask)[0] == 2:
                    actors[label].append((name, region, mask))
    return {label: found for label, found in actors.items() if len(found) > 1}, photos


def choose_props(folder, rng):
    actors, photos = wardrobe(folder)
    label = str(rng.choice(sorted(actors)))
    pair = [actors[label][n] for n in rng.choice(len(actors[label]), 2, replace=False)]
    unwanted = {"object", *MOVERS.split()}
    empty = [name for name, objects in photos.items() if unwanted.isdisjoint(dict(objects))]

    def photo(name):
        return read_image(folder / "images" / name, AS_STORED)

    return stories.Props(
        [stories.Actor(label, photo(name)[region], mask) for name, region, mask in pair],
        [photo(name) for name in rng.choice(empty, 2, replace=False)],
        (data.brick()[..., None] * rng.uniform(0.5, 1, 3)).astype(np.uint8),
    )


def audition(folder, rng, new_segmenter):
    """Props whose actors are both clear in a still, so that following is what gets measured."""
    while True:
        props = choose_props(folder, rng)
        segmenter = new_segmenter(props.actors[0].label, CLEAR_SCORE)
        walks = list(zip(props.actors, np.array([[170], [470]]), strict=True))
        still = stories.film(rng, stories.Shot(props.backdrops[0], walks))
        if stories.watch(segmenter, still).ids.all():
            return props


def judge(kind, outcome):
    """None if there was nothing to judge, because an actor was not found at all."""
    if kind == "entrance":
        return outcome.missed_after_entrance(1)
    if kind == "cut":
        at = int((outcome.areas[:, 1] > 0).argmax())
        before, after = (set().union(*part) for part in (outcome.shown[:at], outcome.shown[at:]))
        return not before & after if before else None
    actors = range(outcome.ids.shape[1])
    first, last = ([outcome.usual_id(n, part) for n in actors] for part in (OPENING, ENDING))
    if not all(first):
        return None
    return first == last and (kind != "pole" or outcome.ious[ENDING].mean() > 0.7)


@cache
def first_segmenter():
    return Segmenter("thing", models=ModelFolder(Device(False, threads=1)))


@cache
def segmenter_for(preset, label, threshold=None):
    settings = Settings(preset=preset, threshold=threshold)
    return first_segmenter().asking(Wanted.gather([label]), settings)


def play(options, kind, seed):
    cv2.setNumThreads(1)
    rng = np.random.default_rng([seed, list(stories.STORIES).index(kind)])
    props = audition(options.folder, rng, partial(segmenter_for, Preset.BALANCED))
    segmenter = segmenter_for(options.preset, props.actors[0].label)
    return judge(kind, stories.watch(segmenter, stories.STORIES[kind](rng, props)))


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("folder", type=Path)
    arguments.add_argument("--clips", type=int, default=20)
    arguments.add_argument("--preset", type=Preset, default=Preset.BALANCED)
    arguments.add_argument("--kinds", nargs="+", default=list(stories.STORIES))
    options = arguments.parse_args()
    with create_pool() as pool:
        for kind in options.kinds:
            results = list(pool.map(partial(play, options, kind), range(options.clips)))
            judged = [result for result in results if result is not None]
            if kind == "entrance":
                print(f"{kind}: median {np.median(judged)} frames missed, of {sorted(judged)}")
            else:
                failed = [seed for seed, result in enumerate(results) if result == 0]
                print(f"{kind}: right in {sum(judged)} of {len(judged)}; wrong in {failed}")


if __name__ == "__main__":
    main()
