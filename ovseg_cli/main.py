"""The `ovseg` command. Commands import their heavy parts when run, so that help is instant."""

import os
import sys

import typer

from ovseg_cli.commands import (
    bench,
    clips,
    evaluate,
    export,
    models,
    preview,
    review,
    segment,
    tracks,
    train,
)
from ovseg_cli.core.errors import EXPECTED, describe
from ovseg_cli.core.urls import redact_arguments

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command(no_args_is_help=True, short_help="Label videos.")(segment.segment)
app.command(no_args_is_help=True, short_help="Try prompts on a few frames.")(preview.preview)
app.command(no_args_is_help=True, short_help="Check the tracks in a browser.")(review.review)
app.add_typer(tracks.app, name="tracks", short_help="List and correct the tracks.")
app.add_typer(clips.app, name="clips", short_help="List, rename and remove clips.")
app.command(no_args_is_help=True, short_help="Write the tracks in other formats.")(export.export)
app.command(short_help="Show or prepare the models.")(models.models)
app.command(short_help="Time a job on this machine.")(bench.bench)
app.command("eval", no_args_is_help=True, short_help="Score predictions.")(evaluate.evaluate)
app.command(no_args_is_help=True, short_help="Train the fast network.")(train.train)


@app.callback()
def overview() -> None:
    """Examples:

    \b
      ovseg segment video.mp4 --classes cat,dog
      ovseg segment clips/ --classes-file classes.txt --out labels

    Find, outline and follow every object of the named classes in video.
    """


def main() -> None:
    # NumPy's products here are small, and its idle threads would spin on the models' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.argv[1:] = redact_arguments(sys.argv[1:])  # usage errors quote their arguments
    try:
        app(prog_name="ovseg")
    except EXPECTED as error:
        sys.exit(f"Error: {describe(error)}")
