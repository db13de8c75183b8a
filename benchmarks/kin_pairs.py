"""Whether a synonym, a kind or a parent of an object's own name finds it.

    python benchmarks/kin_pairs.py COCO_FOLDER

Each phrase is asked for alone, on the largest objects of its COCO class.
"""

import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
from pycocotools import mask as coco

from ovseg_cli.core.geometry import box_ious
from ovseg_cli.core.settings import DEFAULT_THRESHOLD
from ovseg_cli.detection.queries import Wanted
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.training.coco import read_coco
from ovseg_cli.video.image_reader import AS_STORED, read_image

OBJECTS = 5
PAIRS = {
    # Synonyms
    "human": "person",
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "fridge": "refrigerator",
    "doughnut": "donut",
    "parasol": "umbrella",
    "necktie": "tie",
    "notebook computer": "laptop",
    "luggage": "suitcase",
    "stoplight": "traffic light",
    # Parents
    "watercraft": "boat",
    "mammal": "elephant",
    "livestock": "cow",
    "pet": "cat",
    "fruit": "banana",
    "vegetable": "broccoli",
    "furniture": "chair",
    "food": "pizza",
    "appliance": "oven",
    "tableware": "bowl",
    # Kinds and descriptions
    "stallion": "horse",
    "locomotive": "train",
    "sedan": "car",
    "pedestrian": "person",
    "armchair": "chair",
    "ewe": "sheep",
    "striped zebra": "zebra",
    "wooden bench": "bench",
    "tall giraffe": "giraffe",
    "stuffed toy": "teddy bear",
}


def is_found(detector, image, shape):
    left, top, width, height = coco.toBbox(shape) / np.tile(shape["size"][::-1], 2)
    truth = np.array([[left, top, left + width, top + height]])
    matches = (d for d in detector.detect(image) if box_ious(d.box[None], truth)[0, 0] > 0.5)
    return any(detector.verify(image, best) >= DEFAULT_THRESHOLD for best in islice(matches, 1))


def main(directory):
    segmenter, photos = Segmenter("object", device="cpu"), read_coco(directory / "instances.json")
    total = Counter()
    for phrase, label in PAIRS.items():
        detector = segmenter.asking(Wanted.gather([phrase])).keyframe_models.detector
        objects = [(n, shape) for n in photos for name, shape in photos[n] if name == label]
        results = [
            is_found(detector, read_image(directory / "images" / name, AS_STORED), shape)
            for name, shape in sorted(objects, key=lambda pair: coco.area(pair[1]))[-OBJECTS:]
        ]
        print(f"{phrase} for {label}: {sum(results)} of {len(results)}")
        total.update(objects=len(results), found=sum(results), phrases_that_found_any=any(results))
    print(dict(total))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
