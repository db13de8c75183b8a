"""Decoding time, and how often numbered images are taken for frames.

python benchmarks/inputs.py decoding FILE_OR_DIRECTORY...
python benchmarks/inputs.py continuity VIDEO_DIRECTORY...

To compare two commits, run `decoding` with each checkout first on PYTHONPATH.
"""

import argparse
import random
import time
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from ovseg_cli.pipeline.inputs import find_one_source, find_videos
from ovseg_cli.video.pyav_reader import PyAVReader

REPEAT_COUNT, MAX_FRAMES, PHOTO_COUNT = 5, 100, 12


def print_decoding_times(paths):
    for path in paths:
        source, durations = find_one_source(path), []
        for _ in range(REPEAT_COUNT):
            start = time.process_time()
            frame_count = sum(1 for _ in source.open())
            durations.append(time.process_time() - start)
        print(f"{path.name}: {1000 * min(durations) / frame_count:.3f} core-ms a frame")


def print_continuity_rates(paths):
    from ovseg_cli.video import continuity

    def make_thumbnail(frame):
        gray = cv2.cvtColor(frame.image, cv2.COLOR_RGB2GRAY)
        return cv2.resize(gray, continuity.THUMBNAIL_SIZE_WH, interpolation=cv2.INTER_AREA)

    def paste_random_image(background):
        image, x, y = background.copy(), generator.randrange(112), generator.randrange(84)
        image[y : y + 36, x : x + 48] = cv2.resize(generator.choice(stills), (48, 36))
        return image

    def is_continuous(images, is_camera):
        windows = [images[start : start + 3] for start in continuity.get_window_starts(len(images))]
        return continuity.are_windows_continuous(windows, is_camera=is_camera)

    readers = map(PyAVReader, find_videos(paths))
    clips = [list(map(make_thumbnail, islice(reader, MAX_FRAMES))) for reader in readers]
    stills, generator = [clip[0] for clip in clips], random.Random(0)
    sequences = {
        "every frame": clips,
        "every 5th frame": [clip[::5] for clip in clips],
        "fixed camera": [[paste_random_image(s) for _ in range(PHOTO_COUNT)] for s in stills],
        "unrelated": [generator.sample(stills, PHOTO_COUNT) for _ in stills],
    }
    for name, group in sequences.items():
        plain, camera = (np.sum([is_continuous(s, flag) for s in group]) for flag in (False, True))
        print(f"{name}: {plain} of {len(group)} are frames, or {camera} with a camera's names")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["decoding", "continuity"])
    parser.add_argument("paths", nargs="+", type=Path)
    arguments = parser.parse_args()
    is_decoding = arguments.measurement == "decoding"
    (print_decoding_times if is_decoding else print_continuity_rates)(arguments.paths)
