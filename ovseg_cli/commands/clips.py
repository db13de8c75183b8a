"""`ovseg clips`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ovseg_cli.commands.options import RunArgument

if TYPE_CHECKING:
    from ovseg_cli.store.review_state import ReviewProgress

MAX_LISTED_CLASSES = 6

app = typer.Typer(no_args_is_help=True)


@app.callback()
def overview() -> None:
    """Examples:

    \b
      ovseg clips list ovseg-out
      ovseg clips rename ovseg-out IMG_0042 garden
      ovseg clips remove ovseg-out garden

    List, rename and remove the clips of an output directory.
    """


@app.command("list")
def list_clips(out: RunArgument) -> None:
    """Show each clip, and how much of it is checked."""
    from ovseg_cli.commands import terminal
    from ovseg_cli.pipeline.run import Run
    from ovseg_cli.store.errors import raise_store_errors

    run = Run(out)
    clips = run.list_clips()
    rows = (
        (
            *(clip.id, clip.name, clip.frame_count, clip.progress.track_count),
            *(_describe_progress(clip.progress), clip.preset, _describe_classes(clip.classes)),
        )
        for clip in clips
    )
    terminal.print_table(["Id", "Clip", "Frames", "Tracks", "Review", "Preset", "Classes"], rows)
    checked_count = sum(clip.progress.is_complete for clip in clips)
    terminal.results.print(f"\nFully checked: {checked_count} of {len(clips)}.")
    for clip in clips:
        if not clip.source.exists():
            terminal.warn(
                f"the source of {clip.name}, {clip.source}, is missing: if it was moved, run "
                "`ovseg segment` on its new path"
            )
    raise_store_errors(run.index.store_errors)


@app.command()
def rename(
    out: RunArgument,
    clip: Annotated[str, typer.Argument(metavar="CLIP", help="Its present name.")],
    new_name: Annotated[str, typer.Argument(metavar="NAME", help="Its new name.")],
) -> None:
    """Rename a clip, and refresh the exports. Its id, tracks and video file stay."""
    from ovseg_cli.commands import terminal
    from ovseg_cli.pipeline.run import Run

    run = Run(out)
    run.rename_clip(clip, new_name)
    terminal.results.print(terminal.printable(f"Renamed {clip} to {new_name}."), soft_wrap=True)
    terminal.print_notes(run.refresh_exports())


@app.command()
def remove(
    out: RunArgument,
    clips: Annotated[list[str], typer.Argument(metavar="CLIPS...", help="Their names.")],
) -> None:
    """Remove clips, and refresh the exports. Their stores move to tracks/replaced."""
    from ovseg_cli.commands import terminal
    from ovseg_cli.pipeline.run import Run

    run = Run(out)
    for path in run.remove_clips(*clips):
        terminal.results.print(terminal.printable(f"Moved its store to {path}."), soft_wrap=True)
    terminal.results.print("Removed. `ovseg segment` labels a video afresh if it is given again.")
    terminal.print_notes(run.refresh_exports())


def _describe_progress(progress: ReviewProgress) -> str:
    if progress.is_complete:
        return "checked"
    corrected_count = progress.locked_count - progress.accepted_count
    parts = [f"{progress.accepted_count} of {progress.track_count} accepted"]
    return ", ".join(parts + [f"{corrected_count} corrected"] * bool(corrected_count))


def _describe_classes(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= MAX_LISTED_CLASSES else f"{len(names)} classes"
