"""How well masks are carried between true keyframe masks, causally, at the clips' own size.

    python benchmarks/propagation_accuracy.py REFERENCE aggregator flow copy kernels --plot FILE
    python benchmarks/propagation_accuracy.py REFERENCE ablation/*.onnx --no-boundary

Scores are means over each object's frames, keyframes excluded, and then over objects.
"""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
import reference
from processes import create_pool
from pycocotools import mask as coco
from skimage.morphology import disk
from trackeval.metrics import JAndF

from ovseg_cli.core.masks import SoftMask
from ovseg_cli.core.settings import Propagation, Settings
from ovseg_cli.models.aggregator import Aggregator
from ovseg_cli.models.device import Device
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.models.manifest import BUNDLED_AGGREGATOR
from ovseg_cli.tracking.propagation import PropagationSeed
from ovseg_cli.tracking.propagators import make_propagator
from ovseg_cli.tracking.working_frame import WorkingFrame

INTERVALS = (6, 24)
BOUNDARY_TOLERANCE = 0.008  # of the diagonal, as in DAVIS
UNKNOWN = np.zeros(512, np.float32)


def boundary_f(found, truth):
    """DAVIS's F, on TrackEval's boundary maps, computed only where there is a mask."""
    reach = int(np.ceil(BOUNDARY_TOLERANCE * np.linalg.norm(truth.shape)))
    left, top, width, height = cv2.boundingRect((found | truth).view(np.uint8))
    region = np.s_[max(top - 2, 0) : top + height + 2, max(left - 2, 0) : left + width + 2]
    edges = [JAndF._seg2bmap(mask[region]).astype(np.uint8) for mask in (found, truth)]
    if not all(edge.any() for edge in edges):
        return float(edges[0].any() == edges[1].any())
    near = [cv2.dilate(edge, disk(reach).astype(np.uint8)) for edge in edges]
    precision, recall = ((edges[n] & near[1 - n]).sum() / edges[n].sum() for n in (0, 1))
    return 2 * precision * recall / max(precision + recall, 1e-9)


def true_masks(tracks, frame):
    shapes = (track["segmentations"][frame.index] for track in tracks)
    blank = np.zeros(frame.image.shape[:2], bool)
    return [np.ascontiguousarray(coco.decode(shape) > 0) if shape else blank for shape in shapes]


def follow(propagator, frames, tracks, with_boundary):
    """(interval, object, frame, [IoU, F]), with NaN on keyframes."""
    scores = np.full((len(INTERVALS), len(tracks), len(tracks[0]["segmentations"]), 2), np.nan)
    thumbnail, memories = None, {}
    for frame in frames:
        working, truths = WorkingFrame.from_image(frame.image, thumbnail), true_masks(tracks, frame)
        thumbnail = working.thumbnail
        for row, interval in enumerate(INTERVALS):
            if frame.index % interval == 0:
                seeds = [
                    PropagationSeed(SoftMask.from_binary(mask), UNKNOWN, UNKNOWN) for mask in truths
                ]
                memories[interval] = propagator.initialize_memory(working, seeds)
                continue
            carried = propagator.propagate_masks(working, memories[interval])
            memories[interval] = [result.memory for result in carried]
            logits = np.array([result.mask.draw(frame.image.shape[1::-1]) for result in carried])
            owners = np.where(logits.max(0) > 0, logits.argmax(0), -1)
            for number, truth in enumerate(truths):
                found = owners == number
                union = np.count_nonzero(found | truth)
                iou = np.count_nonzero(found & truth) / union if union else 1
                scores[row, number, frame.index] = iou, with_boundary and boundary_f(found, truth)
    return scores


def measure(options, method):
    """Prints the scores, and returns the IoU at each distance from a keyframe."""
    is_file = method.endswith(".onnx")
    settings = Settings(propagation=Propagation("aggregator" if is_file else method))
    network = Path(method) if is_file else BUNDLED_AGGREGATOR
    propagator = make_propagator(
        settings, lambda: Aggregator(network, ModelFolder(Device(False, threads=1)))
    )
    truth, means, by_distance = reference.read_truth(options.reference), [], []
    longest = INTERVALS[-1]
    for video in truth["videos"]:
        tracks = [track for track in truth["annotations"] if track["video_id"] == video["id"]]
        frames = reference.read_frames(options.reference, video)
        scores = follow(propagator, frames, tracks, not options.no_boundary)
        means.append(np.nanmean(scores, axis=2))
        by_distance.append([scores[-1, :, n::longest, 0].mean(1) for n in range(1, longest)])
    cells = [
        f"every {interval}: IoU {iou:.1f}" + f", F {boundary:.1f}" * (not options.no_boundary)
        for interval, (iou, boundary) in zip(INTERVALS, 100 * np.hstack(means).mean(1), strict=True)
    ]
    print(method, *cells, sep="  |  ", flush=True)
    return 100 * np.hstack(by_distance).mean(1)


def main():
    arguments = reference.parser(__doc__)
    arguments.add_argument("methods", nargs="+", help="propagation modes, or aggregator files")
    arguments.add_argument("--no-boundary", action="store_true")
    arguments.add_argument("--plot", type=Path)
    options = arguments.parse_args()
    with create_pool() as pool:
        curves = list(pool.map(partial(measure, options), options.methods))
    if options.plot:
        with reference.plotting(options.plot, "frames since the keyframe", "mean IoU") as axes:
            for method, curve in zip(options.methods, curves, strict=True):
                axes.plot(range(1, INTERVALS[-1]), curve, label=Path(method).stem)


if __name__ == "__main__":
    main()
