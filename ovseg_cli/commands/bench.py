"""`ovseg bench`."""

import json
import time
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import typer

from ovseg_cli.commands import options
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.settings import Preset, Settings
from ovseg_cli.core.urls import parse_input_path

EXAMPLE, EXAMPLE_CLASSES = "cat-and-coffee.mp4", "cat,cup"


def _sweep(text: str) -> Any:
    return typer.Option(metavar="A,B", help=text, rich_help_panel="Sweep")


def bench(
    video: Annotated[str | None, typer.Argument(help="A clip.", show_default="the example")] = None,
    classes: options.ClassesOption = None,
    classes_file: options.ClassesFileOption = None,
    preset: Annotated[list[str] | None, _sweep("Of fast, balanced and best.")] = None,
    keyframe_interval: Annotated[
        list[str] | None, _sweep("Fixed intervals; 0 is adaptive.")
    ] = None,
    vocabulary: Annotated[list[str] | None, _sweep("Fill the classes up to these numbers.")] = None,
    overlay: Annotated[bool, typer.Option(help="Count drawing the overlay.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    models: options.ModelsOption = None,
    device: options.DeviceOption = options.DeviceName.AUTO,
) -> None:
    """Examples:

    \b
      ovseg bench
      ovseg bench video.mp4 --classes car,person --preset fast,balanced,best
      ovseg bench --keyframe-interval 6,12,24 --vocabulary 2,1200 --json

    Time a whole job on this machine, decoding and writing included.
    """
    path = None if video is None else parse_input_path(video)

    from concurrent.futures import ProcessPoolExecutor
    from importlib.resources import files
    from multiprocessing import get_context

    from ovseg_cli.commands import terminal
    from ovseg_cli.detection.padding import filled
    from ovseg_cli.evaluation.speed import run_trial
    from ovseg_cli.pipeline.inputs import find_one_source
    from ovseg_cli.pipeline.segmenter import Segmenter

    names = options.split_commas(preset) or [Preset.BALANCED]
    if unknown := [name for name in names if name.strip() not in list(Preset)]:
        raise OvsegError(f"there is no preset {unknown[0]!r}: choose from {', '.join(Preset)}")
    rows = product(names, _numbers(keyframe_interval), _numbers(vocabulary))
    typed = classes if path or classes or classes_file else [EXAMPLE_CLASSES]
    wanted, folder = options.read_wanted(typed, classes_file), options.open_models(models, device)
    source = find_one_source(path or Path(str(files("ovseg_examples") / EXAMPLE)))
    trials = []
    for name, interval, size in rows:
        settings = Settings(interval or None, preset=Preset(name.strip()))
        segmenter = Segmenter(filled(wanted, size), settings, models=folder)
        segmenter.check()  # so that the start is a warm one
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            trials.append(
                process.submit(run_trial, source, segmenter, overlay, time.time()).result()
            )
    if as_json:
        print(
            json.dumps({"ovseg_format": 1, "video": source.path.name, "trials": trials}, indent=2)
        )
        return
    columns = [_cells(trial) for trial in trials]
    table = ([name, *(column[name] for column in columns)] for name in columns[0])
    terminal.print_table([""] * (len(trials) + 1), table)
    terminal.results.print()
    terminal.print_table(["", ""], trials[0]["machine"].items())


def _numbers(lists: list[str] | None) -> list[int]:
    texts = [text.strip() for text in options.split_commas(lists)]
    if wrong := [text for text in texts if not text.isdecimal()]:
        raise OvsegError(f"{wrong[0]!r} is not a whole number")
    return list(map(int, texts)) or [0]


def _cells(trial: dict[str, Any]) -> dict[str, object]:
    latencies = {
        kind: "{median:.1f}, {p99:.1f}".format(**v) for kind, v in trial["latency_ms"].items()
    }
    return {
        "Preset": trial["preset"],
        "Keyframe interval": trial["keyframe_interval"] or "adaptive",
        "Classes": trial["classes"],
        "Frames": trial["frames"],
        "Frames a second": f"{trial['frames_a_second']:.1f}",
        **{f"  {stage}, ms a frame": f"{ms:.1f}" for stage, ms in trial["ms_a_frame"].items()},
        **{
            f"{k.title()} frames, median and 99%, ms": latencies.get(k, "none")
            for k in ("slow", "fast")
        },
        "Keyframes": f"{trial['keyframe_share']:.1%}",
        "Objects a frame": f"{trial['objects_a_frame']:.1f}",
        "Start-up, s": f"{trial['start_up_seconds']:.2f}",
        "First labelled frame, s": f"{trial['first_frame_seconds']:.2f}",
        "Peak memory, MB": f"{trial['peak_memory_mb']:.0f}",
    }
