"""`ovseg export`."""

from pathlib import Path
from typing import Annotated

import typer

from ovseg_cli.commands import options
from ovseg_cli.store.format_names import DEFAULT_FORMATS

FILTERS = "Filters, for the formats named"


def export(
    out: options.RunArgument,
    formats: options.FormatOption = None,
    frames: options.FramesOption = False,
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="DIRECTORY",
            help="Write a variant there, and leave OUT's exports as they are.",
            rich_help_panel=options.OUTPUT,
        ),
    ] = None,
    val_clips: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="The validation split of yolo, yolo-detect and coco. It is remembered.",
            show_default="a fifth of the clips",
            rich_help_panel=options.OUTPUT,
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="PIXELS",
            min=0,
            callback=options.is_a_number,
            help="How far a polygon may stray from its mask, in cvat and yolo.",
            show_default="by the object's size",
            rich_help_panel=options.OUTPUT,
        ),
    ] = None,
    overlay: Annotated[
        bool,
        typer.Option("--overlay", help="Refresh the overlays.", rich_help_panel=options.OUTPUT),
    ] = False,
    trails: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            min=0,
            callback=options.is_a_number,
            help="Draw overlays with this much of each track's path.",
            rich_help_panel=options.OUTPUT,
        ),
    ] = 0,
    overwrite: options.OverwriteOption = False,
    accepted: Annotated[
        bool,
        typer.Option(
            "--accepted",
            help="Keep only clips whose tracks are all accepted.",
            rich_help_panel=FILTERS,
        ),
    ] = False,
    clips: Annotated[
        list[str] | None,
        typer.Option("--clip", metavar="A,B", help="Keep only these.", rich_help_panel=FILTERS),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Keep only these.", rich_help_panel=FILTERS),
    ] = None,
    min_score: Annotated[
        float,
        typer.Option(
            metavar="SCORE",
            min=0,
            max=1,
            callback=options.is_a_number,
            help="Of a track that is not accepted.",
            rich_help_panel=FILTERS,
        ),
    ] = 0,
    min_length: Annotated[
        int, typer.Option(metavar="FRAMES", min=1, help="Of a track.", rich_help_panel=FILTERS)
    ] = 1,
    every: Annotated[
        int,
        typer.Option(metavar="N", min=1, help="Keep every Nth frame.", rich_help_panel=FILTERS),
    ] = 1,
) -> None:
    """Examples:

    \b
      ovseg export ovseg-out
      ovseg export ovseg-out --format cvat,coco --frames
      ovseg export ovseg-out --format yolo --accepted --every 10 --to dataset

    Write the stored tracks in other formats, and refresh earlier exports. It runs no model.
    """
    from ovseg_cli.commands import terminal
    from ovseg_cli.formats.options import ExportOptions
    from ovseg_cli.pipeline.exporting import ExportError, Notes
    from ovseg_cli.pipeline.run import Run

    format_names = options.read_formats(formats)
    export_options = ExportOptions(
        min_score=min_score,
        classes=tuple(options.split_commas(classes)),
        min_length=min_length,
        every=every,
        frames=frames,
        accepted=accepted,
        clips=tuple(clips or ()),
        val_clips=tuple(val_clips or ()),
        tolerance=tolerance,
        trails=trails,
    )

    def print_exports(notes: Notes) -> None:
        terminal.print_table(["", ""], [("Export", path) for path in notes])
        terminal.print_notes(notes)
        if notes and export_options.format_filters():
            names = format_names + ["overlays"] * bool(overlay or trails) or DEFAULT_FORMATS
            terminal.results.print(
                f"The filters apply to {', '.join(names)}. Other exports keep their own.",
                soft_wrap=True,
            )

    try:
        notes = Run(out).export(
            format_names, export_options, overlays=overlay, overwrite=overwrite, to=to
        )
    except ExportError as error:
        print_exports(error.notes)
        raise
    print_exports(notes)
