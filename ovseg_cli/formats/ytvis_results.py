"""The YouTube-VIS results list, which has meaning only beside its ground-truth file."""

from collections.abc import Iterator
from pathlib import Path

from ovseg_cli.core import rle
from ovseg_cli.formats.dataset import SCORE_DIGITS, Dataset
from ovseg_cli.formats.json_stream import Sparse, Streamed, write_json


def write(dataset: Dataset, path: Path) -> None:
    write_json(path, _iter_results(dataset))


def _iter_results(dataset: Dataset) -> Iterator[Streamed]:
    for clip in dataset.iter_clips():
        for track in clip.tracks.values():
            shapes = (
                (
                    index,
                    {"size": clip.size_wh[::-1], "counts": rle.compress(mask.runs, clip.size_wh)},
                )
                for index, mask in clip.iter_masks(track.id)
            )
            yield Streamed(
                video_id=clip.listing.id,
                category_id=dataset.classes.ids[track.label],
                score=round(track.score, SCORE_DIGITS),
                segmentations=Sparse(clip.indices, shapes),
            )
