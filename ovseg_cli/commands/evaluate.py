"""`ovseg eval`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ovseg_cli.core.errors import needing_extra


def evaluate(
    truth: Annotated[
        Path, typer.Argument(metavar="GT.json", help="YouTube-VIS, LV-VIS, OVIS or BURST.")
    ],
    predictions: Annotated[
        Path, typer.Argument(metavar="PREDICTIONS.json", help="A results file, or ovseg's output.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Examples:

    \b
      ovseg eval gt.json ovseg-out/ytvis.json
      ovseg eval all_classes.json ovseg-out/burst.json --json

    Score predictions: track AP and HOTA, overall and by class.
    """
    from ovseg_cli.commands import terminal

    with needing_extra("eval"):
        from ovseg_cli.evaluation import scoring

    scores = scoring.evaluate(truth, predictions)
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    groups = [(f"({name} classes)", row) for name, row in scores["groups"].items()]
    rows = [("(all classes)", scores["overall"]), *groups, *scores["classes"].items()]
    cells = ([name, *(f"{value:.1f}" for value in row.values())] for name, row in rows)
    terminal.print_table(["Class", *scoring.METRICS], cells)
