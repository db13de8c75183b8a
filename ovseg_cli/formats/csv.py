"""A table with a row for each track on each frame."""

import csv
from collections.abc import Iterator
from pathlib import Path

from ovseg_cli.formats.dataset import SCORE_DIGITS, ClipView, Dataset
from ovseg_cli.formats.spreadsheet import CSV_TEXT, as_text

HEADINGS = "clip frame seconds track class score x y width height area accepted"


def write(dataset: Dataset, directory: Path) -> None:
    directory.mkdir()
    dataset.notes.append("the format holds boxes and areas, not masks")
    with (directory / "tracks.csv").open("w", **CSV_TEXT) as file:
        table = csv.writer(file)
        table.writerow(HEADINGS.split())
        for clip in dataset.iter_clips():
            table.writerows(_iter_rows(clip))
            if dataset.options.frames:
                clip.write_images(directory / "frames" / clip.name, clip.get_numbered_name)


def _iter_rows(clip: ClipView) -> Iterator[tuple[object, ...]]:
    track_cells = {
        track.id: (track.id, as_text(track.label), round(track.score, SCORE_DIGITS))
        for track in clip.tracks.values()
    }
    for index, seconds, masks in clip.iter_frames():
        frame_cells = as_text(clip.name), index, round(seconds, 6)
        for mask in masks:
            is_accepted = int(clip.tracks[mask.track_id].accepted)
            yield *frame_cells, *track_cells[mask.track_id], *mask.box, mask.area, is_accepted
