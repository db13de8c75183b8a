"""How `balanced` bears overlays, classes, size, objects and stillness, on clips of 500 frames.

    python benchmarks/scaling.py [ROUNDS]

The cases take turns, and each figure is the median of its rounds.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import long_clips
from processes import run_ovseg

LENGTH = 500
KEYS = "frames_a_second", "objects_a_frame", "keyframe_share", "first_frame_seconds"


def main(folder, rounds=3):
    def clip(name, images, classes="cat,dog"):
        return [long_clips.save(folder / f"{name}.mp4", images, LENGTH), "--classes", classes]

    plain = clip("plain", long_clips.passing())
    cases = {
        "480p": plain,
        "with the overlay": [*plain, "--overlay"],
        "1,200 classes": [*plain, "--vocabulary", 1200],
        "1080p": clip("large", long_clips.passing((1920, 1080))),
        "2 objects": clip("two", long_clips.swaying(2), "person"),
        "20 objects": clip("twenty", long_clips.swaying(20), "person"),
        "a still camera": clip("still", long_clips.still()),
    }
    trials = {name: [] for name in cases}
    for _ in range(int(rounds)):
        for name, arguments in cases.items():
            trials[name] += json.loads(run_ovseg("bench", *arguments, "--json").printed)["trials"]
    for name, own in trials.items():
        print(f"{name}:", ", ".join(f"{key} {median(t[key] for t in own):.3g}" for key in KEYS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
