"""KITTI MOTS results: MOTS lines whose frames count from 0."""

from pathlib import Path

from ovseg_cli.formats.dataset import Dataset
from ovseg_cli.formats.mot_layout import note_skipped_frames
from ovseg_cli.formats.mots import assign_object_ids, format_mask, map_class_ids
from ovseg_cli.formats.short_ids import open_key_file


def write(dataset: Dataset, directory: Path) -> None:
    directory.mkdir()
    class_ids = map_class_ids(dataset)
    with open_key_file(dataset, directory) as write_key_rows:
        for clip in dataset.iter_clips():
            object_ids = assign_object_ids(dataset, clip, class_ids)
            write_key_rows(clip, object_ids)
            note_skipped_frames(dataset, clip)
            with (directory / f"{clip.name}.txt").open("w", encoding="ascii") as file:
                for index, _, masks in clip.iter_frames():
                    file.writelines(f"{index} {format_mask(clip, object_ids, m)}\n" for m in masks)
            if dataset.options.frames:
                clip.write_images(directory / "image_02" / clip.name, "{:06d}.png".format)
