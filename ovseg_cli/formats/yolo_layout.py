"""The Ultralytics dataset layout, which segmentation and detection share."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from ovseg_cli.core.results import FrameMask
from ovseg_cli.formats.dataset import ClipView, Dataset
from ovseg_cli.formats.split import TRAIN, VAL, Split


def write_dataset(
    dataset: Dataset,
    directory: Path,
    get_coordinates: Callable[[ClipView, FrameMask], Iterable[float]],
) -> None:
    """`get_coordinates` returns the numbers that follow the class in a mask's line."""
    class_indices = {label: index for index, label in enumerate(dataset.classes.ids)}
    split = Split(dataset)
    dataset.notes.append("the format holds no track ids or scores")
    for clip in dataset.iter_clips():
        subsets = split.divide_frames(clip)
        for subset, indices in subsets.items():
            get_name = partial(_get_file_name, clip, ".jpg")
            clip.write_images(directory / "images" / subset, get_name, indices)
            (directory / "labels" / subset).mkdir(parents=True, exist_ok=True)
        for index, _, masks in clip.iter_frames():
            lines = []
            for mask in masks:
                coordinates = tuple(get_coordinates(clip, mask))
                class_index = class_indices[clip.tracks[mask.track_id].label]
                lines.append(f"{class_index}{' %.6f' * len(coordinates) % coordinates}\n")
            subset = VAL if index in subsets.get(VAL, ()) else TRAIN
            path = directory / "labels" / subset / _get_file_name(clip, ".txt", index)
            path.write_text("".join(lines), encoding="ascii")
    lines = [
        "# Model-labelled by ovseg. Paths are relative to this file.",
        f"train: images/{TRAIN}",
        f"val: images/{VAL if split.has_validation else TRAIN}",
        "names:",
        *(f"  {n}: {json.dumps(label, ensure_ascii=False)}" for label, n in class_indices.items()),
    ]
    (directory / "data.yaml").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _get_file_name(clip: ClipView, suffix: str, index: int) -> str:
    return f"{clip.name}_{clip.format_index(index)}{suffix}"
