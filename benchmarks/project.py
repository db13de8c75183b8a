"""The time that changes to a project take. It needs a quiet machine.

    python benchmarks/project.py [add_class] [threshold] [idle] [--directory DIRECTORY]

A directory that is given keeps the prepared projects for the next run.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import long_clips
from processes import run_ovseg

from ovseg_cli.api import Run
from ovseg_cli.core.settings import RenderOptions
from ovseg_cli.store.fingerprints import upgrade_fingerprint
from ovseg_cli.store.rendering import render_store
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.store.updates import rerender_tracks

REPEAT_COUNT, FRAME_COUNT, CLIP_COUNT = 3, 10_000, 1000
THRESHOLDS = 0.6, 0.3  # the second restores the default
EXAMPLE_CLIP = Path(__file__).parents[1] / "examples" / "cat-and-coffee.mp4"


def time_segment(out, *arguments):
    return run_ovseg("segment", "--out", out, "--no-overlay", *arguments).seconds


def measure_add_class(directory, _options):
    if not (base := directory / "cat").exists():
        time_segment(base, EXAMPLE_CLIP, "--classes", "cat")
        time_segment(directory / "warm", EXAMPLE_CLIP, "--classes", "cup")  # caches its embedding
    added, alone = [], []
    for _ in range(REPEAT_COUNT):
        with tempfile.TemporaryDirectory(dir=directory) as out:
            alone.append(time_segment(out, EXAMPLE_CLIP, "--classes", "cup"))
        with tempfile.TemporaryDirectory(dir=directory) as out:
            shutil.copytree(base, out, dirs_exist_ok=True)
            added.append(time_segment(out, EXAMPLE_CLIP, "--classes", "cat,cup"))
    print(f"adding a class: {format_seconds(added)}; that class alone: {format_seconds(alone)}")


def measure_threshold(directory, options):
    if not (out := directory / "long").exists():
        if options.labelled:
            shutil.copytree(options.labelled, out)
        else:
            time_segment(out, EXAMPLE_CLIP, "--classes", "cat,cup,spoon")
        repeat_store(Run(out), FRAME_COUNT)
        time_segment(out)
    for threshold in THRESHOLDS:
        with Run(out).store() as store:
            fingerprint = upgrade_fingerprint(store.facts.fingerprint)
            fingerprint["settings"]["threshold"] = threshold
            start = time.perf_counter()
            message = rerender_tracks(store, fingerprint).message
            seconds, mask_count = time.perf_counter() - start, sum(store.track_lengths().values())
        print(f"rendering at {threshold}: {seconds:.2f} s, {mask_count} masks. {message}")
    for threshold in THRESHOLDS:
        print(f"the command at {threshold}: {time_segment(out, '--threshold', threshold):.2f} s")


def repeat_store(run, frame_count):
    """Repeat the clip's tracklets, as new objects, until the store has `frame_count` frames."""
    with run.store() as store, store.database:
        execute, length = store.database.execute, store.count_frames()[0]
        [count] = execute("SELECT max(tracklet) FROM tracklets").fetchone()
        [candidate_count] = execute("SELECT count(*) FROM candidates").fetchone()
        for repeat in range(1, -(-frame_count // length)):
            frames, tracklets = repeat * length, repeat * count
            candidates, seconds = repeat * candidate_count, frames / store.facts.frame_rate
            execute(f"""INSERT INTO frames SELECT frame + {frames}, seconds + {seconds}, keyframe
                FROM frames WHERE frame < {min(length, frame_count - frames)}""")
            execute(f"""INSERT INTO candidates SELECT candidate + {candidates}, NULL, label, score,
                rival, share FROM candidates WHERE candidate <= {candidate_count}""")
            execute(f"""INSERT INTO tracklets SELECT tracklet + {tracklets},
                candidate + {candidates}, start_seconds, summary, appearance
                FROM tracklets WHERE tracklet <= {count}""")
            execute(f"""INSERT INTO tracklet_masks SELECT frame + {frames}, tracklet + {tracklets},
                quality, x, y, width, height, runs
                FROM tracklet_masks WHERE frame < {min(length, frame_count - frames)}""")
        store.note(source_frames=frame_count)
        render_store(store, RenderOptions())


def measure_idle(directory, _options):
    """One clip is labelled. The others are its copies, with copies of its store."""
    clips, out = directory / "clips", directory / "many"
    if not out.exists():
        clips.mkdir()
        first = long_clips.save(clips / "0.mp4", long_clips.passing(), 48)
        time_segment(out, clips, "--classes", "cat")
        for index in range(1, CLIP_COUNT):
            path = shutil.copy(first, clips / f"{index}.mp4")
            shutil.copy(out / "tracks/0.sqlite", out / f"tracks/{index}.sqlite")
            with TrackStore(out / f"tracks/{index}.sqlite") as store, store.database:
                store.note(source=str(path), identity=None)
        time_segment(out, clips)
    for name, arguments in {
        "segment": ("segment", clips, "--classes", "cat", "--out", out, "--no-overlay"),
        "export": ("export", out),
        "clips list": ("clips", "list", out),
    }.items():
        seconds = [run_ovseg(*arguments).seconds for _ in range(REPEAT_COUNT)]
        print(f"{name} with nothing to do on {CLIP_COUNT} clips: {format_seconds(seconds)}")


def format_seconds(values):
    return f"{statistics.median(values):.2f} s ({min(values):.2f} to {max(values):.2f})"


def main():
    parts = {"add_class": measure_add_class, "threshold": measure_threshold, "idle": measure_idle}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--directory", type=Path)
    parser.add_argument("--labelled", type=Path, help="a directory of one clip, for `threshold`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts or parts:
            (directory := (options.directory or Path(scratch)).resolve() / name).mkdir(
                parents=True, exist_ok=True
            )
            parts[name](directory, options)


if __name__ == "__main__":
    main()
