"""The images that `ytvis.json` names."""

from pathlib import Path

from ovseg_cli.formats.dataset import Dataset
from ovseg_cli.formats.ytvis import iter_clip_videos


def write(dataset: Dataset, directory: Path) -> None:
    for clip, videos in iter_clip_videos(dataset):
        names = {n: f"{v.name}/{clip.get_frame_name(n)}" for v in videos for n in v.indices}
        clip.write_images(directory / "JPEGImages", names.__getitem__)
