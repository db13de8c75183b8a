"""Core-milliseconds of propagation on a 480p frame, for aggregator files in turn, in one run.

    python benchmarks/fast_frame_time.py REFERENCE [AGGREGATOR...]

That is resizing the frame, optical flow and the network, with `balanced`. No object coasts.
"""

import time
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import reference

from ovseg_cli.core.masks import SoftMask
from ovseg_cli.core.settings import Settings
from ovseg_cli.models.aggregator import Aggregator
from ovseg_cli.models.device import Device
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.models.manifest import BUNDLED_AGGREGATOR
from ovseg_cli.tracking.propagation import PropagationSeed
from ovseg_cli.tracking.propagators import make_propagator
from ovseg_cli.tracking.working_frame import WorkingFrame

CASES = [(1, 0.2), (10, 0.003), (10, 0.03)]  # object count, and each one's fraction of the frame
FRAME_COUNT = 24
NO_EMBEDDING = np.zeros(512, np.float32)


def make_seeds(count, area_fraction, shape):
    """Ellipses in a grid."""
    columns, rows = min(count, 5), -(-count // 5)
    radii = (np.array(shape[::-1]) * np.sqrt(area_fraction / np.pi)).astype(int).tolist()
    for index in range(count):
        center = (index % 5 + 0.5) * shape[1] / columns, (index // 5 + 0.5) * shape[0] / rows
        mask = cv2.ellipse(np.zeros(shape, np.uint8), np.int32(center), radii, 0, 0, 360, 1, -1)
        yield PropagationSeed(SoftMask.from_binary(mask > 0), NO_EMBEDDING, NO_EMBEDDING)


def time_frames(propagator, images, seeds):
    area = Settings().preset_config.working_area
    working, seconds = WorkingFrame.from_image(images[0], None, area), []
    memories = propagator.initialize_memory(working, seeds)
    for image in images[1:]:
        start = time.process_time()
        working = WorkingFrame.from_image(image, working.thumbnail, area)
        memories = [result.memory for result in propagator.propagate_masks(working, memories)]
        seconds.append(time.process_time() - start)
    return 1000 * np.median(seconds)


def main():
    parser = reference.parser(__doc__)
    parser.add_argument("aggregators", nargs="*", type=Path, default=[BUNDLED_AGGREGATOR])
    options = parser.parse_args()
    cv2.setNumThreads(1)
    video = reference.read_truth(options.reference)["videos"][0]
    images = [f.image for f in islice(reference.read_frames(options.reference, video), FRAME_COUNT)]
    models = ModelFolder(Device(cuda=False, threads=1))
    for count, area_fraction in CASES:
        seeds = list(make_seeds(count, area_fraction, images[0].shape[:2]))
        for path in options.aggregators:
            propagator = make_propagator(Settings(), lambda path=path: Aggregator(path, models))
            milliseconds = time_frames(propagator, images, seeds)
            print(f"{count} objects of {area_fraction:.1%}, {path.name}: {milliseconds:.1f}")


if __name__ == "__main__":
    main()
