"""How often tracks of each score are real, on photos that the classifiers were not fitted on.

    python benchmarks/reliability.py COCO_DIRECTORY [--count N] [--plot FILE]

Each photo becomes a short deforming clip, as in training. Real means a mask IoU of 0.5 or more.
"""

import argparse
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import reference
from processes import create_pool

from ovseg_cli.models.device import Device
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.training.decisions.boxes import MATCH_IOU
from ovseg_cli.training.decisions.photos import PhotoSet
from ovseg_cli.training.decisions.tracks import judge_tracks

BIN_EDGES = np.linspace(0, 1, 6)


@cache
def load_photos_and_segmenter(directory):
    cv2.setNumThreads(1)
    photos = PhotoSet(directory)
    return photos, Segmenter(photos.class_names, models=ModelFolder(Device(False, threads=1)))


def score_photo(directory, index):
    photos, segmenter = load_photos_and_segmenter(directory)
    tracks = judge_tracks(segmenter, segmenter.vocabulary.names, photos.load_photo(index), index)
    return [(evidence.probability, iou >= MATCH_IOU) for evidence, iou in tracks]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    with create_pool() as pool:
        results = pool.map(partial(score_photo, options.photos), range(options.count))
        rows = np.array([row for result in results for row in result])
    bins, points = np.digitize(rows[:, 0], BIN_EDGES), []
    for index in np.unique(bins):
        score, fraction = rows[bins == index].mean(0)
        points.append((score, fraction))
        print(f"{(bins == index).sum()} tracks: mean score {score:.2f}, real {fraction:.2f}")
    if options.plot:
        with reference.plotting(options.plot, "score", "fraction that is real") as axes:
            axes.plot([0, 1], [0, 1], "k:", label="calibrated")
            axes.plot(*np.transpose(points), "o-", label="tracks")


if __name__ == "__main__":
    main()
