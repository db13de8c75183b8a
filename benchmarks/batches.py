"""Long, large and interrupted clips. It needs a quiet machine.

python benchmarks/batches.py [flat] [large] [kills]
"""

import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import long_clips
import numpy as np
from processes import command, run_ovseg

from ovseg_cli.api import Run

KILLS = 20
TEXT_FORMATS = "ytvis,burst,cvat,coco,mots,csv"


def job(inputs, out, *more, name="cat"):
    return "segment", inputs, "--out", out, "--classes", name, "--no-overlay", *more


def flat(folder):
    for length in (2000, 20_000):
        clip, out = (
            long_clips.save(folder / f"{length}.mp4", long_clips.passing(), length),
            folder / f"{length}",
        )
        cost = run_ovseg(*job(clip, out, "--preset", "fast", "--format", TEXT_FORMATS))
        tracks, each = len(Run(out).tracks()), 1000 * cost.seconds / length
        print(f"{length} frames, {tracks} tracks: {cost.peak_mb} MB, {each:.1f} ms a frame")


def large(folder):
    clip = long_clips.save(folder / "4k.mp4", long_clips.swaying(20, (3840, 2160)), 120)
    cost = run_ovseg(*job(clip, folder, "--overlay", name="person"))
    print(f"4K, {len(Run(folder).tracks())} tracks, with the overlay: {cost.peak_mb} MB")


def kills(folder):
    (clips := folder / "clips").mkdir()
    for length in (30, 200, 201):
        long_clips.save(clips / f"{length}.mp4", long_clips.passing(), length)
    options, rng = ("--checkpoint-every", 0.3), np.random.default_rng(0)
    whole = run_ovseg(*job(clips, folder / "whole", *options))
    killed = runs = 0
    while killed < KILLS:
        broken, status = job(clips, out := folder / f"broken{runs}", *options), -signal.SIGKILL
        while status == -signal.SIGKILL:
            with subprocess.Popen(command(*broken), stdout=DEVNULL, stderr=DEVNULL) as process:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(rng.uniform(0.05, 0.5) * whole.seconds if killed < KILLS else None)
                process.kill()
            status = process.returncode
            killed += status == -signal.SIGKILL
        assert status == 0
        for name in ("ytvis.json", "burst.json"):
            assert (out / name).read_bytes() == (folder / "whole" / name).read_bytes()
        runs += 1
    print(f"{killed} kills in {runs} runs; each ended with the unbroken run's very bytes")


if __name__ == "__main__":
    for part in (flat, large, kills):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
