"""A directory of overlays, as a `--to` directory has it."""

from pathlib import Path

from ovseg_cli.formats import overlay
from ovseg_cli.formats.dataset import Dataset


def write(dataset: Dataset, directory: Path) -> None:
    directory.mkdir()
    for clip in dataset.iter_clips():
        overlay.write(clip, directory / f"{clip.name}.mp4")
