"""Frames a second of a YOLOE network alone, with untrained weights. Runs in the peers' environment.

python yoloe.py yoloe-26n-seg CLASSES
"""

import io
import os
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import torch
from ultralytics.nn.tasks import YOLOESegModel

SHAPE, WARM_UP = (1, 3, 384, 640), 10
SECONDS = 15  # a shared machine's speed swings from one second to the next


def exported(name, classes):
    """As quick as it can be made: norms and prompts folded in, and one detection branch."""
    model = YOLOESegModel(f"{name}.yaml", verbose=False).eval()
    prompts = torch.nn.functional.normalize(torch.randn(1, classes, 512), dim=2)
    model.set_classes([str(number) for number in range(classes)], prompts)
    head = model.model[-1]
    head.fuse(prompts)
    model = model.fuse(verbose=False)
    head.export, head.format, file = True, "onnx", io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        model(torch.zeros(SHAPE))
        torch.onnx.export(model, torch.zeros(SHAPE), file, input_names=["image"], dynamo=False)
    return file.getvalue()


def frames_a_second(graph, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options)
    feed, ends = {"image": np.random.default_rng(0).random(SHAPE, np.float32)}, []
    while len(ends) <= WARM_UP or ends[-1] - ends[WARM_UP] < SECONDS:
        session.run(None, feed)
        ends.append(time.perf_counter())
    return 1 / np.median(np.diff(ends[WARM_UP:]))


def main(name, classes):
    """The better of one session on all cores and, as ovseg's workers run, one on each."""
    graph, cores = exported(name, int(classes)), len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        one_on_each = sum(pool.map(frames_a_second, [graph] * cores, [1] * cores))
    print(max(one_on_each, frames_a_second(graph, cores)))


if __name__ == "__main__":
    main(*sys.argv[1:])
