"""`ovseg segment`."""

import time
from contextlib import ExitStack
from dataclasses import replace
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from ovseg_cli.commands import live, options
from ovseg_cli.core.errors import OvsegError, missing_extra, needing_extra
from ovseg_cli.core.settings import (
    DEFAULT_MAX_OBJECTS,
    Interpolation,
    Preset,
    Propagation,
    Settings,
)
from ovseg_cli.core.urls import parse_input_path
from ovseg_cli.store.format_names import DEFAULT_FORMATS
from ovseg_cli.video.source import IMAGE_RATE, ImageGrouping, Source

INPUT, OUTPUT, BATCHES, METHOD = "Input", options.OUTPUT, "Batches", "Method"
_LIVE_OPTIONS = "causal", "interpolation", "every", "decoder"  # a live clip inherits none of these


class Decoder(StrEnum):
    PYAV = "pyav"
    DECORD = "decord"


def _time_option(text: str) -> Any:
    return typer.Option(metavar="TIME", parser=options.parse_time, help=text, rich_help_panel=INPUT)


def _find_given_options(context: typer.Context) -> set[str]:
    origins = {name: context.get_parameter_source(name) for name in context.params}
    return {name for name, origin in origins.items() if origin and origin.name != "DEFAULT"}


def segment(
    context: typer.Context,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            help="Videos, images or folders; or a stream URL, camera:0, or - for standard input.",
            show_default="the clips of --out",
        ),
    ] = None,
    classes: options.ClassesOption = None,
    classes_file: options.ClassesFileOption = None,
    exclude: options.ExcludeOption = None,
    example: options.ExampleOption = None,
    match: Annotated[
        Path | None,
        typer.Option(
            metavar="GT.json",
            help="Take classes, ids and frame names from a benchmark's file.",
            rich_help_panel=options.CLASSES,
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where results go.", rich_help_panel=OUTPUT)
    ] = Path("ovseg-out"),
    overlay: Annotated[
        bool, typer.Option(help="Write each clip with its tracks drawn on.", rich_help_panel=OUTPUT)
    ] = True,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite",
            help="Replace unchecked tracks that other classes or settings made.",
            rich_help_panel=OUTPUT,
        ),
    ] = False,
    reset: Annotated[
        bool,
        typer.Option(
            "--reset",
            help="Options that you omit take their defaults, not those that --out remembers.",
            rich_help_panel=OUTPUT,
        ),
    ] = False,
    formats: options.FormatOption = None,
    frames: options.FramesOption = False,
    start: Annotated[float | None, _time_option("Label from this time: seconds or mm:ss.")] = None,
    end: Annotated[float | None, _time_option("Stop before this time.")] = None,
    every: Annotated[
        int, typer.Option(metavar="N", min=1, help="Label every Nth frame.", rich_help_panel=INPUT)
    ] = 1,
    images: Annotated[
        ImageGrouping,
        typer.Option(
            help="Numbered images are a clip's frames, or separate photos.", rich_help_panel=INPUT
        ),
    ] = ImageGrouping.AUTO,
    frame_rate: Annotated[
        float,
        typer.Option(
            metavar="FPS",
            min=0.001,
            max=1000,
            callback=options.is_a_number,
            help="Of directories of frames and TIFF stacks.",
            rich_help_panel=INPUT,
        ),
    ] = IMAGE_RATE,
    decoder: Annotated[
        Decoder, typer.Option(help="What reads videos.", rich_help_panel=INPUT)
    ] = Decoder.PYAV,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Clips at a time.",
            show_default="to suit the machine",
            rich_help_panel=BATCHES,
        ),
    ] = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler.", rich_help_panel=BATCHES),
    ] = None,
    checkpoint_every: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            min=0,
            help="The most work that a crash can cost a clip.",
            rich_help_panel=BATCHES,
        ),
    ] = 30,
    preset: options.PresetOption = Preset.BALANCED,
    threshold: options.ThresholdOption = None,
    max_objects: options.MaxObjectsOption = DEFAULT_MAX_OBJECTS,
    min_area: options.MinAreaOption = 0,
    region: Annotated[
        str | None,
        typer.Option(
            metavar="X,Y,W,H",
            help="Crop the masks to this box, or to a polygon X1,Y1,X2,Y2,X3,Y3,...; or none.",
            show_default="the whole frame",
            rich_help_panel=options.TRACKING,
        ),
    ] = None,
    causal: Annotated[
        bool,
        typer.Option(help="Let no later frame change a frame.", rich_help_panel=options.TRACKING),
    ] = False,
    keyframe_interval: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Run the slow model on every Nth frame exactly.",
            show_default="adaptive",
            rich_help_panel=METHOD,
        ),
    ] = None,
    propagation: Annotated[
        Propagation,
        typer.Option(help="What carries masks between keyframes.", rich_help_panel=METHOD),
    ] = Propagation.AGGREGATOR,
    interpolation: Annotated[
        Interpolation | None,
        typer.Option(
            help="Which keyframes a frame's mask is carried from.",
            show_default="the preset's",
            rich_help_panel=METHOD,
        ),
    ] = None,
    aggregator: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A fast network from `ovseg train`.", rich_help_panel="Models"
        ),
    ] = None,
    models: options.ModelsOption = None,
    device: options.DeviceOption = options.DeviceName.AUTO,
) -> None:
    """Examples:

    \b
      ovseg segment video.mp4 --classes cat,dog
      ovseg segment a.mp4 b.mov --classes "red car,traffic light" --no-overlay
      ovseg segment clips/ --classes-file classes.txt --out labels
      ovseg segment --out labels --classes bird
      ovseg segment rtsp://camera.local/stream --classes person > people.jsonl

    Label videos: writes YouTube-VIS and BURST JSON, and overlay videos. The output directory
    remembers its classes and settings, and keeps every accepted or corrected track.
    """
    started, inputs = time.monotonic(), inputs or []
    if match and not inputs:
        raise OvsegError("--match needs the videos, or the directory that contains them")
    if match and (classes or classes_file or example):
        raise OvsegError(
            "--match supplies the classes: leave out --classes, --classes-file and --example"
        )
    if causal and interpolation not in (None, Interpolation.CAUSAL):
        raise OvsegError(f"--interpolation {interpolation} uses later frames: leave out --causal")
    if match and (start or end or every > 1):
        raise OvsegError("--match labels every frame: leave out --start, --end and --every")
    if end is not None and end <= (start or 0):
        raise OvsegError("--end must be after --start")
    if cluster and workers:
        raise OvsegError("the cluster has its own workers: leave out --workers")
    is_live = any(map(live.is_live, inputs))
    waits = interpolation not in (None, Interpolation.CAUSAL)
    if is_live and (
        inputs[1:] or match or start or end or every > 1 or cluster or workers or waits
    ):
        raise OvsegError(
            "a live source goes alone, and without --match, --start, --end, --every, --workers, "
            "--cluster or --interpolation"
        )
    if not all(inputs):
        raise OvsegError("an input is empty text")
    paths = [] if is_live else list(map(parse_input_path, inputs))
    region_coordinates = options.parse_region(region)
    format_names = options.read_formats(formats) or DEFAULT_FORMATS

    from ovseg_cli.commands import summary, terminal
    from ovseg_cli.core.class_names import clean_names
    from ovseg_cli.detection.queries import Wanted
    from ovseg_cli.pipeline.admission import admit
    from ovseg_cli.pipeline.inputs import find_sources
    from ovseg_cli.pipeline.job import Job
    from ovseg_cli.pipeline.matching import plan_to_match
    from ovseg_cli.pipeline.plan import Plan
    from ovseg_cli.pipeline.pools import LocalPool, Pool
    from ovseg_cli.pipeline.remembering import NO_CLASSES_MESSAGE
    from ovseg_cli.pipeline.segmenter import Segmenter
    from ovseg_cli.store.index import list_finished_entries
    from ovseg_cli.store.listing import Classes
    from ovseg_cli.store.output_directory import OutputDirectory
    from ovseg_cli.video.frames import Selection

    directory = OutputDirectory(out, overwrite)
    if not inputs and not directory.stored_names():
        raise OvsegError(f"give the videos to label, or an --out that has clips: {out} has none")
    if decoder is Decoder.DECORD and not find_spec("decord"):
        raise missing_extra("decord", "decord")
    if match:
        plan = plan_to_match(paths, match)
        plan = replace(plan, sources=[replace(one, decoder=decoder) for one in plan.sources])
        wanted = Wanted.gather(plan.classes.ids, options.split_commas(exclude))
    else:
        if classes or classes_file or example:
            wanted = options.read_wanted(classes, classes_file, exclude, example)
        else:  # each clip's classes are remembered
            wanted = Wanted((), tuple(clean_names(options.split_commas(exclude))))
        others = tuple(filter(None, [classes_file, *wanted.example_images]))
        if is_live:
            sources = [Source(live.recording_in(out))]
        else:
            entries = list_finished_entries(directory) if paths else []
            found = find_sources(
                paths,
                others,
                grouping=images,
                stored_sources=[entry.source for entry in entries],
                stored_stamps={entry.stamp for entry in entries},
                notify=terminal.print_note,
            )
            sources = [replace(one, frame_rate=frame_rate, decoder=decoder) for one in found]
        selection = Selection(start or 0.0, end, every)
        plan = Plan(sources, Classes.numbered(wanted.labels), selection, others)
    given = _find_given_options(context) | ({"exclude"} if wanted.excluded else set())
    if match:  # it labels every frame
        given |= {"start", "end", "every", "frame_rate"}
    assets = tuple(filter(None, [*wanted.example_images, aggregator]))
    plan = replace(plan, given_options=None if reset else frozenset(given), assets=assets)
    folder = options.open_models(models, "cpu" if cluster else device)
    if is_live:  # the fast and the slow path each get half of the cores
        folder = replace(folder, device=folder.device.shared(0, 2))
    settings = Settings(
        preset=preset,
        threshold=threshold,
        max_objects=max_objects,
        min_area=min_area,
        region=region_coordinates,
        causal=causal or is_live,
        keyframe_interval=keyframe_interval,
        propagation=propagation,
        interpolation=interpolation,
    )
    segmenter = Segmenter(wanted, settings, models=folder, aggregator=aggregator)
    if not wanted.classes and not directory.stored_names():
        raise OvsegError(NO_CLASSES_MESSAGE)
    if is_live:  # it needs its models before there is a clip to admit
        plan = replace(plan, given_options=None if reset else frozenset({*given, *_LIVE_OPTIONS}))
        [update] = admit(plan, segmenter.fingerprint, directory).clips.values()
        segmenter = segmenter.derive(update.settings, directory)
        plan = replace(plan, given_options=None)
    job = Job(plan, directory, format_names, frames, overlay, checkpoint_every)
    if is_live:
        job = live.run_live_session(inputs[0], job, segmenter)
    with ExitStack() as stack:
        pool: Pool = LocalPool(segmenter, workers)
        if cluster:
            with needing_extra("cluster"):
                from ovseg_cli.pipeline.cluster import ClusterPool
            pool = stack.enter_context(ClusterPool(cluster, segmenter, device, terminal.print_note))
        report = job.run(pool, terminal.metered)
    summary.print_report(report, job.out, pool.description, time.monotonic() - started)
    if report.export_error:
        raise OvsegError(report.export_error)
    if failed := [row for row in report.rows if row.error]:
        if len(report.rows) == 1:
            raise OvsegError(failed[0].error)
        raise OvsegError(f"{len(failed)} of {len(report.rows)} clips failed: see {job.out.summary}")
