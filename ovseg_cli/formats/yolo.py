"""An Ultralytics segmentation dataset."""

from collections import Counter
from pathlib import Path

from ovseg_cli.core.results import FrameMask
from ovseg_cli.formats.dataset import ClipView, Dataset
from ovseg_cli.formats.polygons import trace_pixel_polygon
from ovseg_cli.formats.wording import format_count
from ovseg_cli.formats.yolo_layout import write_dataset

PIXEL_OFFSET = 0.25  # so that readers that round and readers that truncate get the same pixel
MAX_BRIDGE_FRACTION = 0.01  # of a mask's area; more is reported


def write(dataset: Dataset, directory: Path) -> None:
    bridged_counts: Counter[str] = Counter()

    def get_coordinates(clip: ClipView, mask: FrameMask) -> list[float]:
        polygon, bridge_length = trace_pixel_polygon(mask, clip.size_wh[1], clip.options.tolerance)
        if bridge_length > MAX_BRIDGE_FRACTION * mask.area:
            bridged_counts[clip.name] += 1
        return ((polygon + PIXEL_OFFSET) / clip.size_wh).ravel().tolist()

    write_dataset(dataset, directory, get_coordinates)
    for name, count in bridged_counts.items():
        dataset.notes.append(f"{name}: thin lines join the parts of {format_count(count, 'mask')}")
