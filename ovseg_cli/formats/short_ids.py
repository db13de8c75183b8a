"""For formats that hold only small ids, and no class names or scores."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.formats.dataset import SCORE_DIGITS, ClipView, Dataset
from ovseg_cli.formats.spreadsheet import CSV_TEXT, as_text

KEY_FILE_NAME = "tracks.csv"


def check_track_count(clip: ClipView, track_count: int, max_count: int) -> None:
    if track_count > max_count:
        raise OvsegError(
            f"{clip.name} has {track_count} tracks where the format holds {max_count}: "
            "export fewer, with --min-score, --min-length or --classes"
        )


def number_tracks(track_ids: Sequence[int]) -> dict[int, int]:
    return {track_id: short_id for short_id, track_id in enumerate(track_ids, 1)}


@contextmanager
def open_key_file(
    dataset: Dataset, directory: Path, *extra_headings: str
) -> Iterator[Callable[..., None]]:
    """Yield a function that takes a clip, its tracks' exported ids, and the extra columns."""
    dataset.notes.append(f"{KEY_FILE_NAME} has each id's track, class name and score")
    with (directory / KEY_FILE_NAME).open("w", **CSV_TEXT) as file:
        table = csv.writer(file)
        table.writerow(["clip", "id", "track", "class", "score", "accepted", *extra_headings])

        def write_rows(clip: ClipView, ids: Mapping[int, int], *extras: Mapping[int, int]) -> None:
            for track in clip.tracks.values():
                score = round(track.score, SCORE_DIGITS)
                row = clip.name, ids[track.id], track.id, track.label, score, int(track.accepted)
                table.writerow([*map(as_text, row), *(extra.get(track.id) for extra in extras)])

        yield write_rows
