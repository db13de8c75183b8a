"""An Ultralytics detection dataset."""

from pathlib import Path

from ovseg_cli.core.results import FrameMask
from ovseg_cli.formats.dataset import ClipView, Dataset
from ovseg_cli.formats.yolo_layout import write_dataset


def write(dataset: Dataset, directory: Path) -> None:
    write_dataset(dataset, directory, _normalize_box)


def _normalize_box(clip: ClipView, mask: FrameMask) -> tuple[float, ...]:
    """Return the box's centre and size as fractions of the frame."""
    (left, top, width, height), (frame_width, frame_height) = mask.box, clip.size_wh
    centre = (left + width / 2) / frame_width, (top + height / 2) / frame_height
    return *centre, width / frame_width, height / frame_height
