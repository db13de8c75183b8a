"""Every command, and the Python interface, on footage that played no part in training or tuning.

    python benchmarks/commands.py DATA WORK [small] [large]

DATA is the public training set, of which this uses the clips that the shipped weights never saw.
`small` is one of them, and `large` is all of them as one 1080p video. It needs a quiet machine.
"""

import shutil
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from urllib.request import urlopen

import cv2
import long_clips
from processes import command, run_ovseg
from training_data import permissive_names, read_clips

from ovseg_cli.api import Run, Segmenter
from ovseg_cli.store.format_names import FORMATS
from ovseg_cli.video.pyav_reader import PyAVReader

SMALL_CLIP, CLASSES = "pedestrians.mp4", "person,car,truck,train,bird,sheep,boat,bowl"
STREAMED_FRAMES = 300


def report(name, *arguments):
    cost = run_ovseg(*arguments)
    print(f"  {name}: {cost.seconds:.2f} s, {cost.peak_mb} MB", flush=True)


def joined(data, path):
    if not path.exists():
        names = sorted(read_clips(data).keys() - permissive_names(data))
        frames = (frame for name in names for frame in PyAVReader(data / "videos" / name))
        long_clips.save(path, (cv2.resize(frame.image, (1920, 1080)) for frame in frames), None)
    return path


def review(out):
    start = time.perf_counter()
    with subprocess.Popen(command("review", out, "--no-browser"), stdout=subprocess.PIPE) as server:
        address = next(word for line in server.stdout for word in line.split() if b"://" in word)
        urlopen(address.decode()).close()
        print(f"  review, until it serves the page: {time.perf_counter() - start:.2f} s")
        server.terminate()


def from_python(video):
    segmenter, start = Segmenter(CLASSES.split(",")), time.perf_counter()
    frames = sum(1 for _ in segmenter.segment(video))
    print(f"  Segmenter.segment: {time.perf_counter() - start:.2f} s for {frames} frames")
    stream, start = segmenter.stream(), time.perf_counter()
    frames = len([stream.feed(f.image) for f in islice(PyAVReader(video), STREAMED_FRAMES)])
    print(f"  Stream.feed: {time.perf_counter() - start:.2f} s for {frames} frames", flush=True)


def time_commands(video, out):
    job = ["segment", video, "--classes", CLASSES, "--out", out]
    report("segment, no overlay", *job, "--no-overlay")
    report("segment again, which adds the overlay", *job)
    report("segment again, with nothing to do", *job)
    report("preview", "preview", video, "--classes", CLASSES, "--out", out / "sheet.jpg")
    for name in FORMATS:
        report(f"export {name}", "export", out, "--format", name)
    report("eval", "eval", out / "ytvis.json", out / "ytvis.json")
    [clip] = Run(out).clip_names
    frames = sum(1 for _ in Run(out).frames(clip))
    report("tracks list", "tracks", "list", out)
    report("tracks merge", "tracks", "merge", out, 1, 2)
    report("tracks drop", "tracks", "drop", out, 1)
    place = "--frame", frames * 9 // 10, "--box", "200,100,150,200"
    report("tracks add", "tracks", "add", out, "person", *place)
    report("tracks undo", "tracks", "undo", out)
    review(out)
    from_python(video)


def main(data, work, *sizes):
    data, work = Path(data), Path(work)
    work.mkdir(exist_ok=True)
    for size in sizes or ("small", "large"):
        print(size)
        video = data / "videos" / SMALL_CLIP if size == "small" else joined(data, work / "all.mp4")
        shutil.rmtree(out := work / size, ignore_errors=True)
        time_commands(video, out)
        if size == "small":
            report("help", "--help")
            report("models", "models")
            report("bench", "bench")
            brief = "--classes", "person", "--steps", 10, "--out", out / "training"
            report("train, 10 steps", "train", video, *brief)


if __name__ == "__main__":
    main(*sys.argv[1:])
