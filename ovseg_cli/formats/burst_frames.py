"""The images that `burst.json` names."""

from functools import partial
from pathlib import Path

from ovseg_cli.formats.burst import get_frame_name
from ovseg_cli.formats.dataset import Dataset, join_inside


def write(dataset: Dataset, directory: Path) -> None:
    for clip in dataset.iter_clips():
        names = "frames", dataset.split_name, clip.listing.dataset, clip.listing.name
        clip.write_images(join_inside(directory, *names), partial(get_frame_name, clip))
