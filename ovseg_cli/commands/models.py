"""`ovseg models`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from ovseg_cli.commands.options import DeviceName, DeviceOption, ModelsOption, open_models

if TYPE_CHECKING:
    from ovseg_cli.models.folder import ModelFolder


def models(
    prepare: Annotated[
        bool, typer.Option("--prepare", help="Download and prepare what is missing or damaged.")
    ] = False,
    folder: ModelsOption = None,
    device: DeviceOption = DeviceName.AUTO,
) -> None:
    """Examples:

    \b
      ovseg models
      ovseg models --prepare --models ./models
      ovseg models --prepare --models ./models --device cuda

    Show the models, or prepare them ahead of first use.
    """
    from ovseg_cli.commands import terminal
    from ovseg_cli.detection.taxonomy import load_background_vocabulary
    from ovseg_cli.models.embedding_cache import embed_names
    from ovseg_cli.models.manifest import BUNDLED_AGGREGATOR, GRAPHS

    # Preparing CUDA's files runs on the CPU, so the machine needs no GPU.
    prepares_cuda = prepare and device == DeviceName.CUDA
    host_models = prepared = open_models(folder, DeviceName.CPU if prepares_cuda else device)
    if prepares_cuda:
        prepared = replace(host_models, device=replace(host_models.device, cuda=True))
    if prepare:
        prepared.prepare()
        for name in GRAPHS:
            prepared.verify(name)
        embed_names(
            host_models, list(load_background_vocabulary())
        )  # both devices use one text model
    rows = [
        (name, graph.checkpoint.repository, prepared.precision(name), _get_state(prepared, name))
        for name, graph in GRAPHS.items()
    ]
    size = BUNDLED_AGGREGATOR.stat().st_size / 1e6
    rows.append(("aggregator", "bundled", "fp32", f"ready, {size:.0f} MB"))
    terminal.print_table(["Model", "Source", "Precision", "State"], rows)
    terminal.results.print()
    facts = [("Folder", prepared.path), ("Device", prepared.device.describe())]
    terminal.print_table(["", ""], facts)


def _get_state(prepared: ModelFolder, name: str) -> str:
    if not prepared.is_ready(name):
        return "not prepared"
    if prepared.is_damaged(name):
        return "damaged"
    return f"ready, {prepared.model_path(name).stat().st_size / 1e6:.0f} MB"
