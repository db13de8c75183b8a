"""Box AP and time of the detector in int8 and in fp32, on COCO-format photos.

    python benchmarks/detector_precision.py FOLDER [PHOTOS]

FOLDER holds `instances.json` and `images/`.
"""

import sys
import tempfile
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import cv2
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ovseg_cli.models.detector import DetectorNetwork
from ovseg_cli.models.device import Device
from ovseg_cli.models.embedding_cache import embed_names
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.models.manifest import GRAPHS
from ovseg_cli.models.prepare import build_model

DEVICE = Device(cuda=False, threads=1)


def measure(detector, folder, count):
    """Box AP, and core-milliseconds a photo."""
    with redirect_stdout(StringIO()):
        truth = COCO(folder / "instances.json")
    ids = {category["name"]: number for number, category in truth.cats.items()}
    texts = embed_names(ModelFolder(DEVICE), list(ids))
    photos, results, seconds = truth.dataset["images"][:count], [], 0.0
    for photo in photos:
        image = cv2.imread(str(folder / "images" / photo["file_name"]), cv2.IMREAD_COLOR_RGB)
        start = time.thread_time()
        proposals = detector.propose(image)
        seconds += time.thread_time() - start
        scores = proposals.compute_scores(texts)
        boxes = proposals.boxes * np.tile(image.shape[1::-1], 2)
        for patch in np.argsort(-scores.max(1))[:100]:
            results.append(
                {
                    "image_id": photo["id"],
                    "category_id": list(ids.values())[scores[patch].argmax()],
                    "bbox": [*boxes[patch, :2], *(boxes[patch, 2:] - boxes[patch, :2])],
                    "score": float(scores[patch].max()),
                }
            )
    with redirect_stdout(StringIO()):
        scorer = COCOeval(truth, truth.loadRes(results), "bbox")
        scorer.params.imgIds = [photo["id"] for photo in photos]
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return 100 * scorer.stats[0], 1000 * seconds / len(photos)


def main(folder, count="100"):
    for int8 in (True, False):
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch) / "detector.onnx"
            build_model(GRAPHS["detector"], model, "int8" if int8 else "fp32")
            detector = DetectorNetwork(DEVICE.open(model))
        precision, milliseconds = measure(detector, Path(folder), int(count))
        print(f"{'int8' if int8 else 'fp32'}: {precision:.1f} AP, {milliseconds:.0f} core-ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
