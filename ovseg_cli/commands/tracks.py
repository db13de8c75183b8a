"""`ovseg tracks`."""

import math
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ovseg_cli.commands import options
from ovseg_cli.commands.options import DeviceName, RunArgument
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.settings import MAX_PROPAGATION_FRAMES

if TYPE_CHECKING:
    from ovseg_cli.core.results import EditResult, FrameSpan
    from ovseg_cli.pipeline.drawn_propagation import ProgressCallback
    from ovseg_cli.pipeline.interactive import FrameChoice, UserPrompt
    from ovseg_cli.pipeline.run import Run
    from ovseg_cli.store.edits import StoreEditor

app = typer.Typer(no_args_is_help=True)

MAX_FRAME = 2**40

Clip = Annotated[str | None, typer.Option(metavar="NAME", help="Needed if there are several.")]
Track = Annotated[int, typer.Argument(metavar="TRACK", help="A track's id.")]
Tracks = Annotated[list[int], typer.Argument(metavar="TRACKS...", help="Tracks' ids.")]
OptionalTracks = Annotated[
    list[int] | None, typer.Argument(metavar="[TRACKS...]", help="Tracks' ids.")
]
AllTracks = Annotated[bool, typer.Option("--all", help="Every track of the clip.")]
Label = Annotated[str, typer.Argument(metavar="CLASS", help="A class, old or new.")]
FrameNumber = Annotated[
    int, typer.Option(metavar="N", min=0, max=MAX_FRAME, help="Counted from 0.")
]
Box = Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Around the object, in pixels.")]
Points = Annotated[list[str] | None, typer.Option(metavar="X,Y", help="On the object.")]
NegativePoints = Annotated[list[str] | None, typer.Option(metavar="X,Y", help="Not on the object.")]
Reach = Annotated[int, typer.Option(metavar="FRAMES", min=0, help="Each way, with --frames auto.")]
Frames = Annotated[
    str,
    typer.Option(
        metavar="auto|this|all|FIRST-LAST",
        help="The frames to replace. `auto` takes those that have the same error.",
    ),
]
TakeFrom = Annotated[
    list[int] | None,
    typer.Option(metavar="TRACK", help="An accepted or corrected track that may lose pixels."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Describe the mask, and save nothing.")]


@app.callback()
def overview() -> None:
    """Examples:

    \b
      ovseg tracks list ovseg-out
      ovseg tracks merge ovseg-out 3 7 --clip walk
      ovseg tracks add ovseg-out dog --frame 40 --box 120,80,200,150

    List and correct the stored tracks. Afterwards, `ovseg export` refreshes the exports.
    """


@app.command("list")
def list_tracks(out: RunArgument, clip: Clip = None) -> None:
    """Show the tracks, most flagged first."""
    from ovseg_cli.commands import terminal
    from ovseg_cli.review.flags import rank_tracks_for_review
    from ovseg_cli.store.errors import raise_store_errors

    run, rows = _open_run(out), []
    names = [clip] if clip else run.require_clips()
    store_errors = run.find_store_errors(names)
    for name in (name for name in names if name not in store_errors):
        with run.store(name) as store:
            for t in rank_tracks_for_review(store):
                state = "accepted" if t.accepted else "; ".join(flag.text for flag in t.flags)
                frames = f"{t.spans[0][0]}-{t.spans[-1][1]}"
                rows.append((store.path.stem, t.id, t.label, f"{t.score:.2f}", frames, state))
    terminal.print_table(["Clip", "Track", "Class", "Score", "Frames", "Flags"], rows)
    raise_store_errors(store_errors)


@app.command()
def accept(
    out: RunArgument, tracks: OptionalTracks = None, is_all: AllTracks = False, clip: Clip = None
) -> None:
    """Mark tracks as checked."""
    ids = _select_tracks(tracks, is_all)
    with _open_editor(out, clip) as editor:
        _print_result(editor.accept(*ids) if ids else editor.accept_all())


@app.command()
def unaccept(
    out: RunArgument, tracks: OptionalTracks = None, is_all: AllTracks = False, clip: Clip = None
) -> None:
    """Mark tracks as unchecked."""
    ids = _select_tracks(tracks, is_all)
    with _open_editor(out, clip) as editor:
        _print_result(editor.unaccept(*ids) if ids else editor.unaccept_all())


@app.command()
def drop(out: RunArgument, tracks: Tracks, clip: Clip = None) -> None:
    """Remove tracks."""
    with _open_editor(out, clip) as editor:
        _print_result(editor.drop(*tracks))


@app.command()
def trim(
    out: RunArgument,
    track: Track,
    frames: Annotated[
        str, typer.Option(metavar="FIRST-LAST", help="Inclusive; 40, 40- and -40 work too.")
    ],
    clip: Clip = None,
) -> None:
    """Remove a range of frames from a track."""
    with _open_editor(out, clip) as editor:
        _print_result(editor.trim(track, *_parse_span(frames)))


@app.command()
def relabel(out: RunArgument, track: Track, label: Label, clip: Clip = None) -> None:
    """Give a track another class."""
    with _open_editor(out, clip) as editor:
        _print_result(editor.relabel(track, label))


@app.command()
def merge(out: RunArgument, tracks: Tracks, clip: Clip = None) -> None:
    """Join tracks, under the first one's id and class."""
    with _open_editor(out, clip) as editor:
        _print_result(editor.merge(*tracks))


@app.command()
def split(out: RunArgument, track: Track, frame: FrameNumber, clip: Clip = None) -> None:
    """Make a new track of a track's frames from this one on."""
    with _open_editor(out, clip) as editor:
        _print_result(editor.split(track, frame))


@app.command()
def fix(
    out: RunArgument,
    track: Track,
    frame: FrameNumber,
    box: Box = None,
    point: Points = None,
    not_point: NegativePoints = None,
    frames: Frames = "auto",
    reach: Reach = MAX_PROPAGATION_FRAMES,
    take_from: TakeFrom = None,
    dry_run: DryRun = False,
    clip: Clip = None,
    models: options.ModelsOption = None,
    device: options.DeviceOption = DeviceName.AUTO,
) -> None:
    """Redraw a track on one frame, and propagate the correction both ways."""
    prompt, choice = _parse_prompt(box, point, not_point), _parse_frame_choice(frames, frame)
    scope = choice, reach, take_from or []
    _draw_track(out, clip, track, frame, prompt, scope, dry_run, (models, device))


@app.command()
def add(
    out: RunArgument,
    label: Label,
    frame: FrameNumber,
    box: Box = None,
    point: Points = None,
    not_point: NegativePoints = None,
    frames: Frames = "auto",
    reach: Reach = MAX_PROPAGATION_FRAMES,
    take_from: TakeFrom = None,
    dry_run: DryRun = False,
    clip: Clip = None,
    models: options.ModelsOption = None,
    device: options.DeviceOption = DeviceName.AUTO,
) -> None:
    """Segment a missed object on one frame, and track it both ways."""
    prompt, choice = _parse_prompt(box, point, not_point), _parse_frame_choice(frames, frame)
    scope = choice, reach, take_from or []
    _draw_track(out, clip, label, frame, prompt, scope, dry_run, (models, device))


@app.command("candidates")
def list_candidates(out: RunArgument, clip: Clip = None) -> None:
    """Show the candidate tracks under the threshold, likeliest first."""
    from ovseg_cli.commands import terminal
    from ovseg_cli.store import candidates

    with _open_run(out).store(clip) as store:
        rows = [
            (entry.id, entry.label, f"{entry.score:.2f}", f"{entry.first_frame}-{entry.last_frame}")
            for entry in candidates.list_candidates(store)
        ]
    terminal.print_table(["Candidate", "Class", "Score", "Frames"], rows)


@app.command()
def promote(
    out: RunArgument,
    candidates: Annotated[list[int], typer.Argument(metavar="CANDIDATES...", help="Their ids.")],
    clip: Clip = None,
) -> None:
    """Make tracks of candidates under the threshold."""
    with _open_editor(out, clip) as editor:
        _print_result(editor.promote(*candidates))


@app.command()
def undo(out: RunArgument, clip: Clip = None) -> None:
    """Take back a clip's latest edit."""
    with _open_editor(out, clip) as editor:
        _print_result(editor.undo())


@app.command()
def redo(out: RunArgument, clip: Clip = None) -> None:
    """Apply the latest undone edit again."""
    with _open_editor(out, clip) as editor:
        _print_result(editor.redo())


@app.command("history")
def show_history(out: RunArgument, clip: Clip = None) -> None:
    """Show a clip's edits, oldest first."""
    from ovseg_cli.commands import terminal
    from ovseg_cli.store.journal import Journal

    with _open_run(out).store(clip) as store:
        rows = [
            (
                entry.index,
                f"{datetime.fromtimestamp(entry.time):%Y-%m-%d %H:%M}" if entry.time else "",
                f"(undone) {entry.message}" if entry.is_undone else entry.message,
            )
            for entry in Journal(store).read_history()
        ]
    terminal.print_table(["Edit", "Time", "Change"], rows)


def _draw_track(
    out: Path,
    clip: str | None,
    target: int | str,
    frame: int,
    prompt: UserPrompt,
    scope: tuple[FrameChoice, int, list[int]],
    dry_run: bool,
    model_options: tuple[Path | None, str],
) -> None:
    """`scope` holds the values of --frames, --reach and --take-from."""
    from ovseg_cli.commands import terminal
    from ovseg_cli.pipeline.interactive import InteractiveSegmenter

    run, segmenter = _open_run(out), InteractiveSegmenter(options.open_models(*model_options))
    with run.editing(clip) as editor:
        track = None if isinstance(target, str) else editor.get_track(target).id
        footage, take_from = run.footage(clip), scope[2]
        preview = segmenter.preview(editor.store, footage, track, frame, prompt, take_from)
        drawn = {frame: preview.mask}
        editor.check_drawing(target, drawn, take_from)
        for entry in preview.covered:
            is_kept = entry.is_locked and entry.track not in take_from
            terminal.warn(
                f"the mask covers {entry.fraction:.0%} of track {entry.track} on frame {frame}"
                + f", which keeps its pixels without --take-from {entry.track}" * is_kept
            )
        if dry_run:
            box = ",".join(map(str, preview.mask.box))
            typer.echo(f"The mask has {preview.mask.area:,} pixels in the box {box}. Not saved.")
            return
        with _show_progress() as on_progress:
            result = segmenter.save_masks(editor, footage, target, drawn, *scope, on_progress)
        _print_result(result)


@contextmanager
def _show_progress() -> Iterator[ProgressCallback]:
    """The bar appears with the first propagated frame, so that an input error stands alone."""
    from ovseg_cli.commands import terminal

    bar = terminal.new_bar()
    task_id = bar.add_task("Propagating", unit="frames")
    with ExitStack() as stack:

        def update_bar(done: int, total: int) -> None:
            bar.update(task_id, completed=done, total=total)
            if total and not bar.live.is_started:
                stack.enter_context(bar)

        yield update_bar


def _select_tracks(tracks: list[int] | None, is_all: bool) -> list[int]:
    if bool(tracks) == is_all:
        raise OvsegError("give either track ids or --all")
    return tracks or []


def _parse_prompt(
    box: str | None, points: list[str] | None, negative_points: list[str] | None
) -> UserPrompt:
    from ovseg_cli.pipeline.user_prompt import UserPrompt

    return UserPrompt(
        _parse_numbers(box, "X,Y,W,H") if box else None,
        [_parse_numbers(text, "X,Y") for text in points or []],
        [_parse_numbers(text, "X,Y") for text in negative_points or []],
    )


def _parse_frame_choice(text: str, frame: int) -> FrameChoice:
    choices: dict[str, FrameChoice] = {"auto": "auto", "all": "all", "this": (frame, frame)}
    return choices.get(text.strip().lower()) or _parse_span(text)


def _parse_span(text: str) -> FrameSpan:
    match = re.fullmatch(r"(\d{0,12})(?:([-\u2013])(\d{0,12}))?", text.strip().replace(" - ", "-"))
    if not match or not (match[1] or match[3]):
        raise OvsegError(f"--frames {text!r} is not a range such as 10-40")
    first = int(match[1] or 0)
    last = int(match[3] or MAX_FRAME) if match[2] else first
    if first > last:
        raise OvsegError(f"--frames {text!r} ends before it starts")
    return first, last


def _parse_numbers(text: str, form: str) -> list[float]:
    try:
        numbers = [float(part) for part in text.strip("()[] ").split(",")]
    except ValueError:
        numbers = []
    if len(numbers) != len(form.split(",")) or not all(map(math.isfinite, numbers)):
        raise OvsegError(f"{text!r} is not {form} in pixels")
    return numbers


def _open_run(out: Path) -> Run:
    from ovseg_cli.pipeline.run import Run

    return Run(out)


def _open_editor(out: Path, clip: str | None) -> AbstractContextManager[StoreEditor]:
    return _open_run(out).editing(clip)


def _print_result(result: EditResult) -> None:
    typer.echo(f"{result} `ovseg export` refreshes the exports.".encode())
