"""Train the shipped tensors of the masker, on the permissive part of the public set.

    python benchmarks/adapt_masker.py PART DATA LESSONS OUT.safetensors [--steps N]

PART is `decoder`, or `light_encoder`, which learns through the bundled decoder. The teacher's
outlines are kept in LESSONS, and are not made twice.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import torch
from pycocotools import mask as coco
from training_data import permissive_names, read_clips

from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.training.coco import read_coco
from ovseg_cli.training.masker.decoder import DecoderLearner
from ovseg_cli.training.masker.lessons import Lesson, Teacher
from ovseg_cli.training.masker.light_encoder import LightEncoderLearner
from ovseg_cli.video.image_reader import AS_STORED, read_image
from ovseg_cli.video.pyav_reader import PyAVReader

LEARNERS = {"decoder": DecoderLearner, "light_encoder": LightEncoderLearner}
STEPS = {"decoder": 2400, "light_encoder": 400}
SIXTHS = (1, 3, 5)  # of each clip, at which a frame is taken


def write_lessons(data, folder, models):
    clips, objects = read_clips(data), read_coco(data / "instances.json")
    teacher = cache(lambda: Teacher(models))
    for name in sorted(permissive_names(data)):
        paths = [folder / f"{name}-{sixth}.npz" for sixth in (SIXTHS if name in clips else [0])]
        if paths[-1].exists():
            continue
        if name in clips:
            frames = list(PyAVReader(data / "videos" / name))
            images = [frames[len(frames) * sixth // 6].image for sixth in SIXTHS]
        else:
            images = [read_image(data / "images" / name, AS_STORED)]
        known = [np.ascontiguousarray(coco.decode(shape)) > 0 for _, shape in objects.get(name, [])]
        for image, path in zip(images, paths, strict=True):
            teacher().outline(image, known).save(path)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("part", choices=LEARNERS)
    for name in ("data", "lessons", "out"):
        arguments.add_argument(name, type=Path)
    arguments.add_argument("--steps", type=int)
    options, segmenter = arguments.parse_args(), Segmenter("object")
    torch.set_flush_denormal(True)
    options.lessons.mkdir(exist_ok=True)
    write_lessons(options.data, options.lessons, segmenter.models)
    lessons = map(Lesson.load, sorted(options.lessons.glob("*.npz")))
    lessons = [lesson for lesson in lessons if len(lesson.logits)]
    print(len(lessons), "pictures,", sum(len(lesson.logits) for lesson in lessons), "outlines")
    learner, losses = LEARNERS[options.part](lessons, segmenter.masker), []
    for loss in learner.fit(options.steps or STEPS[options.part]):
        losses.append(loss)
        if len(losses) % 200 == 0:
            print(f"step {len(losses)}: loss {np.mean(losses[-200:]):.3f}", flush=True)
            learner.save(options.out)
    learner.save(options.out)


if __name__ == "__main__":
    main()
