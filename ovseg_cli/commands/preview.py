"""`ovseg preview`."""

from pathlib import Path
from typing import Annotated

import typer

from ovseg_cli.commands import options
from ovseg_cli.core.settings import DEFAULT_MAX_OBJECTS, Preset, Settings
from ovseg_cli.core.urls import parse_input_path


def preview(
    inputs: Annotated[list[str], typer.Argument(help="Videos, images, or folders of them.")],
    classes: options.ClassesOption = None,
    classes_file: options.ClassesFileOption = None,
    exclude: options.ExcludeOption = None,
    example: options.ExampleOption = None,
    frames: Annotated[
        int, typer.Option(metavar="N", min=1, max=100, help="How many frames to sample.")
    ] = 6,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The contact sheet, a .png or .jpg.")
    ] = Path("ovseg-preview.png"),
    preset: options.PresetOption = Preset.BALANCED,
    threshold: options.ThresholdOption = None,
    max_objects: options.MaxObjectsOption = DEFAULT_MAX_OBJECTS,
    min_area: options.MinAreaOption = 0,
    models: options.ModelsOption = None,
    device: options.DeviceOption = options.DeviceName.AUTO,
) -> None:
    """Examples:

    \b
      ovseg preview video.mp4 --classes cat,dog
      ovseg preview clips/ --classes-file classes.toml --frames 12

    Draw what the prompts find on a few frames, with scores, before a long run.
    """
    paths = list(map(parse_input_path, inputs))

    from ovseg_cli.commands import summary, terminal
    from ovseg_cli.pipeline.preview import write_preview
    from ovseg_cli.pipeline.segmenter import Segmenter

    wanted = options.read_wanted(classes, classes_file, exclude, example)
    folder = options.open_models(models, device)
    settings = Settings(
        preset=preset, threshold=threshold, max_objects=max_objects, min_area=min_area
    )
    segmenter = Segmenter(wanted, settings, models=folder)
    counts, tally = write_preview(paths, segmenter, frames, out, terminal.print_note)
    summary.print_classes("Masks", counts, tally, segmenter)
    terminal.results.print()
    terminal.print_table(["", ""], [("Contact sheet", out)])
