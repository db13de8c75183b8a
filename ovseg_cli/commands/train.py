"""`ovseg train`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ovseg_cli.commands import options
from ovseg_cli.core.errors import OvsegError, needing_extra

if TYPE_CHECKING:
    from ovseg_cli.training.run import TrainingRun

DATA, TRAINING = "Data", "Training"


def train(
    clips: Annotated[
        list[Path] | None,
        typer.Argument(help="Unlabelled videos or folders, which the slow path labels."),
    ] = None,
    classes: options.ClassesOption = None,
    classes_file: options.ClassesFileOption = None,
    coco: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="COCO instances of stills.", rich_help_panel=DATA),
    ] = None,
    images: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Their photos.",
            show_default="images/ beside it",
            rich_help_panel=DATA,
        ),
    ] = None,
    pack: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Train on an earlier pack.", rich_help_panel=DATA),
    ] = None,
    small_pack: Annotated[
        bool,
        typer.Option("--small-pack", help="Pack smaller images, to travel.", rich_help_panel=DATA),
    ] = False,
    pack_only: Annotated[
        bool,
        typer.Option("--pack-only", help="Stop when OUT/pack is written.", rich_help_panel=DATA),
    ] = False,
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="The run's folder; reuse it to resume.", rich_help_panel=TRAINING
        ),
    ] = Path("ovseg-training"),
    steps: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="In all.", show_default="1000", rich_help_panel=TRAINING
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The recipe and parts, as TOML.", rich_help_panel=TRAINING
        ),
    ] = None,
    start: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The .safetensors to adapt.",
            show_default="bundled",
            rich_help_panel=TRAINING,
        ),
    ] = None,
    models: options.ModelsOption = None,
) -> None:
    """Examples:

    \b
      ovseg train footage/ --classes cow,dog
      ovseg train --coco instances.json --images photos/ --steps 3000
      ovseg segment video.mp4 --classes cow --aggregator ovseg-training/aggregator.onnx

    Adapt the fast network to your footage, on a GPU if there is one.
    """
    if bool(pack) == bool(clips or coco):
        raise OvsegError("give clips or --coco to pack, or else --pack")
    names = options.read_wanted(classes, classes_file).labels if clips else []

    from ovseg_cli.commands import terminal
    from ovseg_cli.core.atomic import claiming
    from ovseg_cli.models.manifest import BUNDLED_TRAINABLE
    from ovseg_cli.training.pack import Pack
    from ovseg_cli.training.recipe import Recipe, read_configuration

    recipe, parts = read_configuration(config) if config else (Recipe(), None)
    recipe = replace(recipe, steps=steps or recipe.steps)
    if parts and start:
        raise OvsegError(f"[parts] in {config} asks for a new network: leave out --start")
    if not pack_only:
        with needing_extra("train"):
            from ovseg_cli.training.run import TrainingRun

    with claiming(out):
        if pack:
            packed = Pack.load(pack)
        else:
            from ovseg_cli.training.sources import Sources

            folder = options.open_models(models, options.DeviceName.AUTO)
            sources = Sources(coco, images, clips or [], names, small_pack)
            packed = sources.pack(out / "pack", folder, partial(terminal.watch, "Packing", "files"))
        clip_count = sum(item.is_clip for item in packed.items)
        contents = f"{len(packed.items) - clip_count} stills and {clip_count} clips"
        facts = [("Pack", f"{packed.folder}: {contents}")]
        if not pack_only:
            run = TrainingRun(out, packed, recipe, parts or start or BUNDLED_TRAINABLE)
            facts += _train(run, recipe.steps)
    terminal.print_table(["", ""], facts)


def _train(run: TrainingRun, steps: int) -> list[tuple[str, str]]:
    from ovseg_cli.commands import terminal

    before, resumed = run.best.iou, run.trainer.steps_done
    with terminal.new_bar() as bar:
        task = bar.add_task("Training", total=max(steps - resumed, 0), unit="steps")
        for status in run.train():
            note = f"Training: loss {status.loss:.3f}, IoU {100 * status.iou:.1f}"
            bar.update(task, completed=status.steps_done - resumed, description=note)
    if run.best.step == 0:
        terminal.warn("training did not raise the validation IoU: exported the starting weights")
    accuracy = f"{100 * before:.1f} before, {100 * run.best.iou:.1f} after"
    if not run.has_validation_split:
        accuracy += ", on the training files (too few to hold any out)"
    return [
        ("Steps", f"{run.trainer.steps_done}" + f", resumed at {resumed}" * (resumed > 0)),
        ("Device", run.device.type.upper()),
        ("Validation IoU", accuracy),
        ("Exported", f"step {run.best.step}" if run.best.step else "the starting weights"),
        ("For --aggregator", str(run.onnx_path)),
        ("For --start", str(run.weights_path)),
    ]
